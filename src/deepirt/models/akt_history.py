"""The steps that AKT's attention can reach: a student's remembered ones, then their new ones."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from deepirt.ops.attention import attend_next, attention


class Attended(NamedTuple):
    read: Tensor  # [steps, d]
    cache: Tensor | None  # each student's latest keys and values: [students, window, 2d]


class Steps:
    """Consecutive steps. `past` [students] counts the remembered steps, if there is a state."""

    def __init__(self, offsets: Tensor, past: Tensor | None, window: int, remembers: bool) -> None:
        lengths = offsets.diff()
        self.window = window
        self.remembers = remembers
        self.past = torch.zeros_like(lengths) if past is None else past
        self.offsets = offsets + F.pad(self.past.cumsum(0), (1, 0))  # of remembered and new rows
        self.kept = (self.past + lengths).clamp(max=window)
        if past is not None:
            student = torch.repeat_interleave(past + lengths)
            time = torch.arange(len(student), device=past.device) - self.offsets[student]
            self.new = (time >= past[student]).nonzero()[:, 0]  # the rows that are new steps
            self.cached = student * window + time.clamp(max=window - 1)  # each row's, in a cache

    def attend(
        self, key: Tensor, value: Tensor, rate: Tensor, lag: int, cache: Tensor | None
    ) -> Attended:
        if cache is not None:
            rows = cache.flatten(0, 1).index_select(0, self.cached)
            rows.index_copy_(0, self.new, torch.cat([key, value], 1))
            key, value = rows.chunk(2, 1)
        read = attention(key, value, rate, self.offsets, self.past, self.window, lag)
        if cache is not None:
            read = read[self.new]
        after = self._remember(torch.cat([key, value], 1)) if self.remembers else None
        return Attended(read, after)

    def _remember(self, rows: Tensor) -> Tensor:
        """Each student's last rows, oldest first, then zeros."""
        is_kept = torch.arange(self.window, device=rows.device) < self.kept[:, None]
        student, time = is_kept.nonzero().T
        first_kept = self.offsets[1:] - self.kept
        kept = rows.index_select(0, first_kept[student] + time)
        cache = rows.new_zeros(len(self.kept) * self.window, rows.shape[1])
        cache.index_copy_(0, student * self.window + time, kept)
        return cache.unflatten(0, (-1, self.window))


class Alternatives(NamedTuple):
    """Equally many rows for each student, all of them candidates for the next step."""

    kept: Tensor

    def attend(self, key: Tensor, value: Tensor, rate: Tensor, lag: int, cache: Tensor) -> Attended:
        key = key.unflatten(0, (len(cache), -1))  # [students, candidates, d]
        value = value.unflatten(0, (len(cache), -1))
        read = attend_next(key, value, rate, cache, self.kept, lag)
        return Attended(read.flatten(0, 1), None)
