"""Lays a batch out as BKT's chains: one for each student and skill."""

from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.bkt.cpu import Chains
from deepirt.ops.runtime.simd import LANES, vectors

SHORT = 30  # a chain up to this long is named exactly by its answers, as bits


@kernel
def _gather(steps: Any, bags: Any, tags: int) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Each entry's chain, answer and step, and each chain's skill, student, length and bits."""
    (offsets, question, _, correct), (tag, _, _, bounds) = steps, bags
    size = 0
    for q in question:
        size += bounds[q + 1] - bounds[q]
    chain, sign, step = np.empty(size, np.int32), np.empty(size, np.int8), np.empty(size, np.int32)
    about, latest, entries, count = np.empty((size, 4), np.int32), np.full(tags + 1, -1), 0, 0
    for s in range(len(offsets) - 1):
        first = count
        for t in range(offsets[s], offsets[s + 1]):
            right = np.int32(correct[t])
            for at in range(bounds[question[t]], bounds[question[t] + 1]):
                c = latest[tag[at]]
                if c < first:
                    c = latest[tag[at]] = count
                    about[c, 0], about[c, 1], about[c, 2], about[c, 3] = tag[at], s, 0, 1
                    count += 1
                about[c, 2] += 1
                about[c, 3] = 2 * about[c, 3] + right
                chain[entries], sign[entries], step[entries] = c, 2 * right - 1, t
                entries += 1
    return chain, sign, step, about[:count]


@kernel
def _lay(chain: ndarray, sign: ndarray, place: ndarray, starts: ndarray) -> ndarray:
    signs, filled = vectors(starts[-1]), np.zeros(len(place), np.int32)
    signs[:] = 0
    for entry, c in enumerate(chain):
        if place[c] >= 0:
            signs[starts[place[c] // LANES] + filled[c], place[c] % LANES] = sign[entry]
            filled[c] += 1
    return signs


class ChainSet:
    def __init__(self, arrays: Any, tags: int) -> None:
        """`arrays` is a batch from `Sequences.arrays`."""
        self.chain, self.sign, self.step, about = _gather(arrays[0], arrays[1], tags)
        self.skill, self.student, self.length, self.bits = about.T.astype(np.int64)
        self.students, self.tags = len(arrays[0][0]) - 1, tags

    def by_student(self) -> Chains:
        chosen = np.arange(len(self.skill))
        return self._blocks(chosen, self.student, np.ones(len(chosen)))

    def pooled(self) -> Chains:
        """Where students do not differ, chains with the same answers are computed once."""
        name = np.where(
            self.length <= SHORT, self.skill << 32 | self.bits, -1 - np.arange(len(self.bits))
        )
        order = name.argsort()
        firsts = np.flatnonzero(np.diff(name[order], prepend=name.min() - 1))
        return self._blocks(order[firsts], 0 * self.student, np.diff(firsts, append=len(name)))

    def _blocks(self, chosen: ndarray, student: ndarray, count: ndarray) -> Chains:
        order = np.sort(self.length[chosen] << 32 | np.arange(len(chosen)))[::-1] & 0xFFFFFFFF
        chosen, place = chosen[order], np.full(len(self.skill), -1)
        place[chosen] = np.arange(len(chosen))
        starts = np.concatenate([[0], self.length[chosen[::LANES]].cumsum()])
        signs, counts = _lay(self.chain, self.sign, place, starts), count[order].astype(np.float32)
        return Chains(self.skill[chosen], student[chosen], counts[None], starts, signs)
