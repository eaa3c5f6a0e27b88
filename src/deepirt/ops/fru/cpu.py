"""The unit in Numba.

Each thread advances its own chains together, longest first, so those still going at a time are a
prefix, and one matrix product serves them all. z is the state, f the share of it that is kept,
r = z f the response, and u what the answer adds.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd.function import once_differentiable

from deepirt.ops.runtime.launch import array, count_parts, empty, own_students, parallel
from deepirt.ops.runtime.matmul import ADD, SET, pack, product
from deepirt.ops.runtime.simd import LANES, load, sigmoid, store, tanh


class Rows(NamedTuple):
    """Each is [rows, d]."""

    z: ndarray  # before the row
    f: ndarray
    r: ndarray
    u: ndarray


@parallel
def _forward(
    thread: int,
    threads: int,
    forget: ndarray,
    update: ndarray,
    weight: ndarray,
    offsets: ndarray,
    state: ndarray,
    saved: Rows,
) -> None:
    """Advances `state` in place."""
    chains = own_students(offsets, thread, threads)
    d = state.shape[1]
    from_state = pack(weight[0])
    from_response = pack(weight[1])
    z = np.empty((len(chains), d), np.float32)
    gate = np.empty_like(z)
    for b in range(len(chains)):
        for j in range(0, d, LANES):
            store(z, b, j, load(state, chains[b], j))
    going = len(chains)
    time = 0
    while going:
        product(gate[:going], z[:going], from_state, SET)
        for b in range(going):
            t = offsets[chains[b]] + time
            for j in range(0, d, LANES):
                before = load(z, b, j)
                f = sigmoid(load(gate, b, j) + load(forget, t, j))
                store(saved.z, t, j, before)
                store(saved.f, t, j, f)
                store(saved.r, t, j, before * f)
                store(z, b, j, before * f)
        product(gate[:going], z[:going], from_response, SET)
        for b in range(going):
            t = offsets[chains[b]] + time
            for j in range(0, d, LANES):
                u = tanh(load(gate, b, j) + load(update, t, j))
                store(saved.u, t, j, u)
                store(z, b, j, load(z, b, j) + u)
        time += 1
        while going and offsets[chains[going - 1]] + time == offsets[chains[going - 1] + 1]:
            going -= 1
            for j in range(0, d, LANES):
                store(state, chains[going], j, load(z, going, j))


@parallel
def _backward(
    thread: int,
    threads: int,
    transposed: ndarray,
    offsets: ndarray,
    saved: Rows,
    d_response: ndarray,
    d_state: ndarray,
    d_forget: ndarray,
    d_update: ndarray,
) -> None:
    """Takes `d_state` in place from the last state's gradient to the first's."""
    chains = own_students(offsets, thread, threads)
    if not len(chains):
        return
    d = d_state.shape[1]
    to_state = pack(transposed[0])
    to_response = pack(transposed[1])
    d_z = np.empty((len(chains), d), np.float32)
    d_gate = np.empty_like(d_z)
    going = 0
    for time in range(offsets[chains[0] + 1] - offsets[chains[0]] - 1, -1, -1):
        while going < len(chains) and offsets[chains[going]] + time < offsets[chains[going] + 1]:
            for j in range(0, d, LANES):
                store(d_z, going, j, load(d_state, chains[going], j))
            going += 1
        for b in range(going):
            t = offsets[chains[b]] + time
            for j in range(0, d, LANES):
                u = load(saved.u, t, j)
                d_u = load(d_z, b, j) * (1 - u * u)
                store(d_gate, b, j, d_u)
                store(d_update, t, j, d_u)
        product(d_z[:going], d_gate[:going], to_response, ADD)
        for b in range(going):
            t = offsets[chains[b]] + time
            for j in range(0, d, LANES):
                f = load(saved.f, t, j)
                d_r = load(d_z, b, j) + load(d_response, t, j)
                d_f = d_r * load(saved.r, t, j) * (1 - f)
                store(d_gate, b, j, d_f)
                store(d_forget, t, j, d_f)
                store(d_z, b, j, d_r * f)
        product(d_z[:going], d_gate[:going], to_state, ADD)
    for b in range(len(chains)):
        for j in range(0, d, LANES):
            store(d_state, chains[b], j, load(d_z, b, j))


class FusedFru(torch.autograd.Function):
    """Takes the arguments of `fru_scan`."""

    @staticmethod
    def forward(
        ctx: Any, forget: Tensor, update: Tensor, weight: Tensor, state: Tensor, offsets: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.weight = array(weight)
        ctx.offsets = array(offsets)
        ctx.saved = Rows._make(empty(*forget.shape) for _ in Rows._fields)
        ctx.threads = count_parts(len(forget) * weight.numel())
        last = array(state).copy()
        _forward(
            ctx.threads, array(forget), array(update), ctx.weight, ctx.offsets, last, ctx.saved
        )
        return torch.from_numpy(ctx.saved.r), torch.from_numpy(last)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_response: Tensor, d_last: Tensor) -> Any:
        saved: Rows = ctx.saved
        transposed = ctx.weight.transpose(0, 2, 1).copy()
        found = array(d_last).copy(), empty(*saved.z.shape), empty(*saved.z.shape)
        _backward(ctx.threads, transposed, ctx.offsets, saved, array(d_response), *found)
        d_state, d_forget, d_update = map(torch.from_numpy, found)
        d_from_state = torch.from_numpy(saved.z).T @ d_forget
        d_from_response = torch.from_numpy(saved.r).T @ d_update
        return d_forget, d_update, torch.stack([d_from_state, d_from_response]), d_state, None
