"""One student's single step in a memory model: microseconds, where torch would take hundreds."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.memory.cpu import room_for, scan_student, take_memory
from deepirt.ops.runtime.matmul import ADD, product
from deepirt.ops.runtime.simd import LANES, load, splat, tanh, total


@kernel
def write(memory: ndarray, weight: ndarray, gates: ndarray) -> None:
    """Updates memory [1, N, d] in place, from weight [1, N] and gates [2, d]: erase, then add."""
    first, reads = np.zeros(1, np.int64), np.empty_like(gates)
    tables, room = (weight, gates, gates[1:]), room_for(1, memory[0], False)
    scan_student(tables, memory[0], first, first, reads, room, False)
    take_memory(room[1], 0, memory[0])


@kernel
def unit(
    memory: ndarray, weight: ndarray, of_key: ndarray, packed: ndarray, readout: ndarray
) -> float:
    """Equations 5 and 6, and the readout of the features."""
    read, features, summed = np.zeros((1, memory.shape[2]), np.float32), of_key.copy(), splat(0)
    for i in range(weight.size):
        for j in range(read.size):
            read[0, j] += weight[0, i] * memory[0, i, j]
    product(features, read, packed, ADD)
    for j in range(0, features.size, LANES):
        summed += tanh(load(features, 0, j)) * load(readout, 0, j)
    return total(summed)
