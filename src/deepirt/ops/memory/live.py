"""One student's single step in a memory model: microseconds, where torch would take hundreds."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.memory.cpu import Steps, Tables, make_scratch, scan_student, take_memory
from deepirt.ops.runtime.matmul import ADD, product
from deepirt.ops.runtime.simd import LANES, load, splat, tanh, total


@kernel
def write(memory: ndarray, weight: ndarray, gates: ndarray) -> None:
    """Updates memory [1, N, d] in place, from weight [1, N] and gates [2, d]: erase, then add."""
    tables = Tables(weight, gates, gates[1:])
    first_row = np.zeros(1, np.int64)
    unused_reads = np.empty_like(gates)
    scratch = make_scratch(1, memory[0], False)
    scan_student(tables, memory[0], Steps(first_row, first_row), unused_reads, scratch, False)
    take_memory(scratch.memories, 0, memory[0])


@kernel
def unit(
    memory: ndarray, weight: ndarray, of_key: ndarray, packed: ndarray, readout: ndarray
) -> float:
    """The readout [1, F] of the features that weight [1, N] reads from memory [1, N, d].

    of_key [1, F] is the key's share of the features, with their bias. `packed` is the read's
    weights [d, F], from `matmul.pack`.
    """
    read = np.zeros((1, memory.shape[2]), np.float32)
    for i in range(weight.size):
        for j in range(read.size):
            read[0, j] += weight[0, i] * memory[0, i, j]  # equation 5
    features = of_key.copy()
    product(features, read, packed, ADD)
    summed = splat(0)
    for j in range(0, features.size, LANES):
        summed += tanh(load(features, 0, j)) * load(readout, 0, j)  # equation 6
    return total(summed)
