"""Lays a batch out as BKT's chains: one for each student and skill."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.simd import LANES, vectors

SHORT = 30  # a chain up to this long is named exactly by its answers, as bits
SKILL, STUDENT, LENGTH, BITS = range(4)


class Chains(NamedTuple):
    """A chain is one student's answers on one skill.

    Up to LANES chains of one skill, and of like length, form a block.
    """

    student: ndarray  # [chains]
    copies: ndarray  # [1, chains]: how many alike chains it stands for
    counts: ndarray  # [skills]: how many chains each has
    blocks: ndarray  # [skills + 1]: each skill's first block
    starts: ndarray  # [blocks + 1]: each block's first row of `signs`
    signs: ndarray  # [steps, LANES]: 1 for right, -1 for wrong, 0 past a chain's end

    def of_skill(self, k: int) -> "Chains":
        """Skill k's chains alone, as those of skill 1."""
        first = self.counts[:k].sum()
        own = slice(first, first + self.counts[k])
        return self._replace(
            student=self.student[own],
            copies=self.copies[:, own].copy(),
            counts=np.array([0, self.counts[k]]),
            blocks=self.blocks[[k, k, k + 1]],
        )


class ChainSet:
    """An entry is one answer on one of its skills.

    For each entry: its `chain`, its `sign` (1 or -1), and its `step` in the batch.
    For each chain: its `skill`, `student`, `length`, and its answers as `bits` after a leading 1.
    """

    def __init__(self, arrays: Any, tags: int) -> None:
        """`arrays` is a batch from `Sequences.arrays`."""
        offsets, question, _, correct = arrays[0]
        tag, _, _, bag_offsets = arrays[1]
        gathered = _gather(offsets, question, correct, tag, bag_offsets, tags)
        self.chain, self.sign, self.step, about = gathered
        self.skill, self.student, self.length, self.bits = about.T.astype(np.int64)
        self.students = len(offsets) - 1
        self.tags = tags

    def by_student(self) -> Chains:
        chosen = np.arange(len(self.skill))
        return self._blocks(chosen, self.student, np.ones(len(chosen)))

    def pooled(self) -> Chains:
        """Where students do not differ, chains with the same answers are computed once."""
        unique_name = -1 - np.arange(len(self.bits))
        name = np.where(self.length <= SHORT, self.skill << 32 | self.bits, unique_name)
        order = name.argsort()
        firsts = np.flatnonzero(np.diff(name[order], prepend=name.min() - 1))
        copies = np.diff(firsts, append=len(name))
        return self._blocks(order[firsts], np.zeros_like(self.student), copies)

    def _blocks(self, chosen: ndarray, student: ndarray, copies: ndarray) -> Chains:
        longest = self.length.max(initial=0)
        order = np.argsort(self.skill[chosen] * (longest + 1) - self.length[chosen], kind="stable")
        chosen = chosen[order]  # by skill, and then the longest first
        skill = self.skill[chosen]
        first_of_skill = np.searchsorted(skill, np.arange(self.tags + 2))
        lane = (np.arange(len(chosen)) - first_of_skill[skill]) % LANES
        firsts = np.flatnonzero(lane == 0)
        starts = np.concatenate([[0], self.length[chosen[firsts]].cumsum()])
        place = np.full(len(self.skill), -1)
        place[chosen] = starts[np.cumsum(lane == 0) - 1] * LANES + lane
        return Chains(
            student=student[chosen].astype(np.uint32),  # unsigned: no test for a negative index
            copies=copies[order].astype(np.float32)[None],
            counts=np.diff(first_of_skill),
            blocks=np.searchsorted(firsts, first_of_skill),
            starts=starts,
            signs=_lay_out(self.chain, self.sign, place, starts[-1]),
        )


@kernel
def _gather(
    offsets: ndarray,
    question: ndarray,
    correct: ndarray,
    tag: ndarray,
    bag_offsets: ndarray,
    tags: int,
) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Each entry's chain, sign and step, and each chain's row [SKILL, STUDENT, LENGTH, BITS]."""
    entries = 0
    for q in question:
        entries += bag_offsets[q + 1] - bag_offsets[q]
    chain = np.empty(entries, np.int32)
    sign = np.empty(entries, np.int8)
    step = np.empty(entries, np.int32)
    about = np.empty((entries, 4), np.int32)
    latest = np.full(tags + 1, -1)  # each skill's latest chain
    entry = 0
    chains = 0
    for s in range(len(offsets) - 1):
        first_own = chains
        for t in range(offsets[s], offsets[s + 1]):
            right = np.int32(correct[t])
            for at in range(bag_offsets[question[t]], bag_offsets[question[t] + 1]):
                c = latest[tag[at]]
                if c < first_own:
                    c = chains
                    chains += 1
                    latest[tag[at]] = c
                    about[c, SKILL] = tag[at]
                    about[c, STUDENT] = s
                    about[c, LENGTH] = 0
                    about[c, BITS] = 1
                about[c, LENGTH] += 1
                about[c, BITS] = 2 * about[c, BITS] + right
                chain[entry] = c
                sign[entry] = 2 * right - 1
                step[entry] = t
                entry += 1
    return chain, sign, step, about[:chains]


@kernel
def _lay_out(chain: ndarray, sign: ndarray, place: ndarray, steps: int) -> ndarray:
    """`Chains.signs`. Chain c starts at its cell place[c], or is left out if that is -1."""
    signs = vectors(steps)
    signs[:] = 0
    cell = place.copy()
    for entry, c in enumerate(chain):
        if cell[c] >= 0:
            signs[cell[c] // LANES, cell[c] % LANES] = sign[entry]
            cell[c] += LANES
    return signs
