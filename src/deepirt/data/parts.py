"""A part of a log: which of each student's answers count, and which are only their history."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.data.log import Log, offsets_of, spans


def evenly(size: int, most: int) -> ndarray:
    """At most `most` places out of `size`, evenly spread."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


@dataclass(frozen=True)
class Part:
    """In each row, answers from `start` are history, and those from `scored` up to `stop` count.

    A row is a student, or one window of a student's answers.
    """

    start: ndarray
    scored: ndarray
    stop: ndarray
    only: ndarray | None = None  # [the log's answers]: where given, the unmarked are history too

    @staticmethod
    def of(log: Log) -> "Part":
        return Part(log.offsets[:-1], log.offsets[:-1], log.offsets[1:])

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: Any) -> "Part":
        return Part(self.start[chosen], self.scored[chosen], self.stop[chosen], self.only)

    @property
    def sizes(self) -> ndarray:
        """How many answers count in each row."""
        if self.only is None:
            return self.stop - self.scored
        marked = np.flatnonzero(self.only)
        return np.searchsorted(marked, self.stop) - np.searchsorted(marked, self.scored)

    @property
    def size(self) -> int:
        return int(self.sizes.sum())

    def answers(self) -> ndarray:
        """The places in the log of those that count."""
        answers = spans(self.scored, self.stop)
        return answers if self.only is None else answers[self.only[answers]]

    def take(self, values: ndarray) -> ndarray:
        """values[self.answers()], without an index as long as the part."""
        return np.concatenate([values[chunk.answers()] for chunk in self.chunks(1 << 20)])

    def counted(self) -> ndarray:
        """Marks the answers that count, among all of this part's steps."""
        lengths = np.stack([self.scored - self.start, self.stop - self.scored], 1).ravel()
        counted = np.repeat(np.tile([False, True], len(self)), lengths)
        return counted if self.only is None else counted & self.only[spans(self.start, self.stop)]

    def sample(self, students: int) -> "Part":
        """At most so many rows, evenly spread."""
        return self[evenly(len(self), students)]

    def chunks(self, steps: int, students: int = 1 << 62) -> list["Part"]:
        """Consecutive groups of whole rows, each of about `steps` steps at most."""
        offsets = offsets_of(self.stop - self.start)
        chunks = []
        at = 0
        while at < len(self):
            fitting = int(np.searchsorted(offsets, offsets[at] + steps, side="right")) - 1
            end = min(max(fitting, at + 1), at + students)
            chunks.append(self[at:end])
            at = end
        return chunks

    def windows(self, size: int) -> "Part":
        """Each row cut into runs of at most `size` steps, all of which count."""
        counts = (self.stop - self.start + size - 1) // size
        number = spans(np.zeros_like(counts), counts)  # of each window, within its row
        start = np.repeat(self.start, counts) + size * number
        return Part(start, start, np.minimum(start + size, np.repeat(self.stop, counts)))

    def sliding(self, size: int) -> "Part":
        """The same answers, each with at most `size` − 1 before it as its history."""
        first_stop = np.minimum(self.stop, self.start + size)
        later_from = np.maximum(self.scored, first_stop)
        later = spans(later_from, self.stop)  # each of these needs a window of its own
        start = np.concatenate([self.start, later + 1 - size])
        scored = np.concatenate([np.minimum(self.scored, first_stop), later])
        stop = np.concatenate([first_stop, later + 1])
        row = np.arange(len(self))
        order = np.concatenate([row, row.repeat(self.stop - later_from)]).argsort(kind="stable")
        return Part(start, scored, stop, self.only)[order].not_empty()

    def not_empty(self) -> "Part":
        return self[self.sizes > 0]
