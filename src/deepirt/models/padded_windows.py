"""Which window predicts each step of a padded model, and which windows share a call."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

CALL = 250  # padded steps that cost as much as one more call of a small model
MOST_STEPS = 8192  # in a call without gradients, so that memory stays bounded


class Windows(NamedTuple):
    run: ndarray  # [windows], whose steps it predicts
    start: ndarray  # [windows], how many of the student's answers come before it
    length: ndarray  # [windows]
    of_step: ndarray  # [steps], the window that predicts it
    position: ndarray  # [steps], in that window


def start_of(time: ndarray, window: int, stride: int) -> ndarray:
    """Where the window starts that predicts the step after `time` answers.

    Windows start at multiples of `stride`, and a step takes the first that reaches it. That depends
    on its place in the student's history alone, so any way of batching gives the same prediction.
    """
    return np.maximum((time - window) // stride + 1, 0) * stride


def cut(offsets: ndarray, earlier: ndarray, window: int, stride: int) -> Windows:
    """For runs of steps, from offsets[r] up to offsets[r + 1], after earlier[r] answers."""
    run = np.arange(len(earlier)).repeat(np.diff(offsets))
    time = np.arange(len(run)) - offsets[run] + earlier[run]
    start = start_of(time, window, stride)
    position = time - start
    is_last = np.append((np.diff(run) != 0) | (np.diff(start) != 0), True)
    of_step = is_last.cumsum() - is_last
    return Windows(run[is_last], start[is_last], position[is_last] + 1, of_step, position)


def group(lengths: ndarray, window: int, sorts: bool, limited: bool) -> list[ndarray]:
    """The windows of each call. With `sorts`, short ones are not padded to the length of long."""
    longest_first = np.argsort(-lengths, kind="stable")
    groups = _by_length(longest_first, lengths) if sorts else [longest_first]
    if not limited:
        return groups
    calls = []
    for windows in groups:
        steps = lengths[windows[0]] if sorts else window
        size = max(1, MOST_STEPS // steps)
        calls += [windows[at : at + size] for at in range(0, len(windows), size)]
    return calls


def _by_length(windows: ndarray, lengths: ndarray) -> list[ndarray]:
    """Splits where that saves the most padding, for as long as it saves more than a call costs."""
    own = lengths[windows]
    saved = (own[0] - own) * np.arange(len(own), 0, -1)
    at = saved.argmax()
    if saved[at] <= CALL:
        return [windows]
    return _by_length(windows[:at], lengths) + _by_length(windows[at:], lengths)
