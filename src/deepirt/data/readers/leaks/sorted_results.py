"""Rows that were sorted by their result, so that each gives away those after it."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.readers.groups import run_ids, same_as_previous
from deepirt.data.readers.leaks.agreement import tags
from deepirt.data.readers.rows import Rows

_AGAINST = 0.05  # the most changes of result against the sorting, as a share of those with it
_BITS = 40  # of evidence
_MOST_BITS = 5  # from one stretch, so that a few histories written by hand prove nothing


class Sorting(NamedTuple):
    continues: ndarray  # marks the rows that belong to the previous row's stretch
    stretches: str  # what they are, in words
    last: int  # the result that comes last


def find(rows: Rows) -> str | None:
    sorting = _sorting(rows)
    if sorting is None:
        return None
    order = "wrong answers before right" if sorting.last else "right answers before wrong"
    return f"{sorting.stretches} are sorted by result, with the {order} ones"


def shuffle(rows: Rows) -> None:
    sorting = _sorting(rows)
    assert sorting is not None
    draws = np.random.default_rng(0).random(len(rows))
    rows.keep(np.lexsort([draws, run_ids(sorting.continues)]))
    rows.columns.pop("order", None)  # it followed the results too
    rows.report.ordered_by += "; rows that were sorted by result are shuffled"


def _sorting(rows: Rows) -> Sorting | None:
    if rows.ties_in_order:
        return None
    columns = rows.columns
    if "time" in columns:
        unordered = same_as_previous(columns["student"].codes, columns["time"])
        stretches = "the answers that share a time"
    else:
        unordered = same_as_previous(columns["student"].codes)
        stretches = "each student's answers"
    if not unordered.any():
        return None
    for last in 1, 0:
        if _is_sorted(rows, unordered, last, least=1):
            return Sorting(unordered, stretches, last)
        # A skill may well be practised until the first right answer, so that proves nothing.
        on_a_skill = unordered & same_as_previous(columns["skill"].codes)
        if len(columns["skill"].labels) > 1 and _is_sorted(rows, on_a_skill, last, least=2):
            return Sorting(on_a_skill, f"{stretches} on a skill", last)
    return None


def _is_sorted(rows: Rows, continues: ndarray, last: int, least: int) -> bool:
    """Whether nearly every stretch ends in all its `last` results, and has at `least` so many."""
    correct = rows.columns["correct"]
    changes = continues & ~same_as_previous(correct)
    against = np.count_nonzero(changes & (correct != last))
    # Retrying one item until it is right looks sorted, so the item must change too.
    moves_on = ~same_as_previous(tags(rows).codes)
    if "time" not in rows.columns:
        moves_on |= np.diff(rows.columns["row"], prepend=0) > 1  # or the file is sorted as a whole
    turns = np.flatnonzero(changes & (correct == last) & moves_on)
    if against > _AGAINST * len(turns):
        return False
    stretch = run_ids(continues)
    turns = turns[np.bincount(stretch, correct == last)[stretch[turns]] >= least]
    # By chance, at most one in n stretches of n rows is sorted.
    bits = np.minimum(np.log2(np.bincount(stretch)[stretch[turns]]), _MOST_BITS)
    return bits.sum() >= _BITS and not _has_fixed_order(rows, continues, turns)


def _has_fixed_order(rows: Rows, continues: ndarray, turns: ndarray) -> bool:
    """Whether the items come in one order for everyone, as the harder parts of a problem do."""
    tag = tags(rows).codes.astype(np.int64)
    width = len(tags(rows).labels)
    if rows.itemless or len(np.unique(tag[turns - 1] * width + tag[turns])) > len(turns) / 5:
        return False  # too few students met the same items to tell
    later = np.flatnonzero(continues & ~same_as_previous(tag))
    steps = tag[later - 1] * width + tag[later]
    reversed_steps = tag[later] * width + tag[later - 1]
    return not np.isin(steps, reversed_steps).any()
