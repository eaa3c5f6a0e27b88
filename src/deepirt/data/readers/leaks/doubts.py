"""Leaks that only the data show. The reading stops, unless `data.repeats` settles them."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from deepirt.data.log import offsets_of, spans
from deepirt.data.readers.leaks import repeated_passes, repeated_rows, sorted_results
from deepirt.data.readers.rows import Rows
from deepirt.errors import DeepIRTError

_SAMPLE = 60_000  # rows; a longer log is searched whole only if so many of its rows raise a doubt
_FEW_STUDENTS = 5
_COPIES = "If they are copies, set data.repeats=merge; if they are real answers, data.repeats=keep."
_SORTED = (
    "Export the answers in their true order, or with exact times. Otherwise data.repeats=merge "
    "puts them in a random order, and data.repeats=keep takes this order as true."
)
_NO_MEND = (
    "Export the log with each answer's item and time, so that copies can be told from answers. "
    "If all rows are real answers, set data.repeats=keep."
)


class Leak(NamedTuple):
    find: Callable[[Rows], str | None]  # the evidence in words, if there is any
    mend: Callable[[Rows], None] | None
    advice: str


# Sorted results come first, because they make neighbours agree too.
LEAKS = (
    Leak(sorted_results.find, sorted_results.shuffle, _SORTED),
    Leak(repeated_rows.find_copies, repeated_rows.merge_copies, _COPIES),
    Leak(repeated_passes.find_passes, repeated_passes.merge_passes, _COPIES),
    Leak(repeated_rows.find_skill_rows, repeated_rows.merge_skill_rows, _COPIES),
    Leak(repeated_rows.find_far_copies, repeated_rows.merge_far_copies, _COPIES),
    Leak(repeated_rows.find_bursts, None, _NO_MEND),
)


def settle(rows: Rows) -> None:
    if rows.options.repeats == "keep":
        rows.kept = "all"
    if rows.kept == "all" and rows.options.repeats != "merge":
        return
    students = len(rows.columns["student"].labels)
    if rows.skills_listed and rows.was_log and students < _FEW_STUDENTS:
        return  # a few histories from a log that has passed as a whole
    sample = _sample(rows)
    for leak in LEAKS:
        evidence = leak.find(sample)
        if evidence and sample is not rows:
            evidence = leak.find(rows)
        if not evidence:
            continue
        if leak.mend is None or rows.options.repeats != "merge":
            raise _refusal(rows, evidence, leak.advice)
        leak.mend(rows)
        sample = _sample(rows)


def _refusal(rows: Rows, evidence: str, advice: str) -> DeepIRTError:
    return DeepIRTError(
        f"In {rows.report.source}, {evidence}, which would give results away. {advice}"
    )


def _sample(rows: Rows) -> Rows:
    """Whole students, drawn at random but always the same."""
    if len(rows) <= 2 * _SAMPLE:
        return rows
    student = rows.columns["student"]
    offsets = np.searchsorted(student.codes, np.arange(len(student.labels) + 1, dtype=np.int32))
    lengths = np.minimum(np.diff(offsets), _SAMPLE // 10)
    drawn = np.random.default_rng(0).permutation(len(lengths))
    count = np.searchsorted(offsets_of(lengths[drawn]), _SAMPLE)
    chosen = np.sort(drawn[:count])
    sample = copy(rows)
    sample.columns = dict(rows.columns)
    sample.keep(spans(offsets[chosen], offsets[chosen] + lengths[chosen]))
    return sample
