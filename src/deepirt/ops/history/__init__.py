"""What a student's earlier answers say at each step: counts, recency, residuals and gaps.

One pass serves training, batch prediction and live students. `layout` names its features.
"""

import math
import mmap
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.ops.history import cpu

_LARGE = 1 << 20  # bytes


class Steps(NamedTuple):
    """Student s owns the steps from offsets[s] up to offsets[s + 1]. Unknown seconds are NaN."""

    offsets: ndarray  # [students + 1] int64
    question: ndarray  # [steps] int64, into `Questions`
    fold: ndarray  # [steps] int8, into `usual`
    time: ndarray  # [steps] float64, when the question is shown
    # Only later steps see these:
    correct: ndarray  # [steps] float32
    stamp: ndarray  # [steps] float64
    duration: ndarray  # [steps] float32


class Questions(NamedTuple):
    """Question q has the tags from offsets[q] up to offsets[q + 1], as in `TagTable`."""

    tag: ndarray
    own: ndarray
    offsets: ndarray
    item_key: ndarray  # [questions] int64, or 0 for no item


class Traces(NamedTuple):
    """Students' state. It has a slot for each item and skill met; spare slots hold zeros."""

    summary: ndarray  # [students, cells] float64
    directory: ndarray  # [students, slots, 2] int64: each slot's key, and a link to another
    slots: ndarray  # [students, slots, cells] float64

    @staticmethod
    def fresh(students: int, slots: int = 0) -> "Traces":
        return Traces(
            np.zeros((students, cpu.SUMMARY_CELLS)),
            _seldom_filled((students, slots, 2), np.int64),
            _seldom_filled((students, slots, cpu.TRACE_CELLS), np.float64),
        )

    def copy(self, slots: int) -> "Traces":
        """A copy with this many slots, which must hold those in use."""
        other = Traces.fresh(len(self.summary), slots)
        kept = min(slots, self.slots.shape[1])
        other.summary[:] = self.summary
        other.directory[:, :kept] = self.directory[:, :kept]
        other.slots[:, :kept] = self.slots[:, :kept]
        return other

    def trimmed(self) -> "Traces":
        """A view without the slots that no student uses."""
        used = int(self.summary[:, cpu.MET].max())
        return Traces(self.summary, self.directory[:, :used], self.slots[:, :used])


def _seldom_filled(shape: tuple[int, ...], dtype: type) -> ndarray:
    """Zeros that cost only where they are written, since most students fill few of their slots.

    For a large array NumPy asks for huge pages, and the system then clears all of it.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LARGE:
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype).reshape(shape)


class Found(NamedTuple):
    features: ndarray  # [steps, F] float32, NaN where unknown
    difficulty: ndarray  # [steps] float32
    traces: Traces  # after each student's last step


def follow(steps: Steps, questions: Questions, usual: ndarray, items: int, traces: Traces) -> Found:
    """Each step's features, from the answers before it.

    Args:
        steps: The answers.
        questions: What they were to.
        usual: What training found of each tag, in each fold: [folds, tags + 1, 3] float32.
        items: Tags up to this are items, and the rest are skills.
        traces: The students before these steps.
    """
    traces = traces.copy(cpu.slots_needed(tuple(steps), tuple(questions), items, traces.summary))
    features, difficulty = cpu.follow(
        tuple(steps), tuple(questions), usual, items, tuple(traces), True
    )
    return Found(features, difficulty, traces)


def take_in(
    steps: Steps, questions: Questions, usual: ndarray, items: int, traces: Traces
) -> Traces:
    """`follow`'s traces for one live student. It changes `traces` in place while they have room."""
    needed = int(traces.summary[0, cpu.MET]) + len(questions.tag) + len(questions.item_key)
    if needed > traces.slots.shape[1]:
        traces = traces.copy(needed + needed // 4)
    cpu.follow(tuple(steps), tuple(questions), usual, items, tuple(traces), True)
    return traces


def peek(steps: Steps, questions: Questions, usual: ndarray, items: int, traces: Traces) -> Found:
    """As `follow`, if each step were its student's next. No answer is taken in."""
    features, difficulty = cpu.follow(
        tuple(steps), tuple(questions), usual, items, tuple(traces), False
    )
    return Found(features, difficulty, traces)
