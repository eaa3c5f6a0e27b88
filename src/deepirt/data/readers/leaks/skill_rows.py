"""Merges the rows that give one answer to an item once for each of its skills."""

import numpy as np
from numpy import ndarray

from deepirt.data.readers.groups import (
    group_ids,
    is_repeat,
    occurrences,
    same_as_previous,
)
from deepirt.data.readers.leaks.merging import merge
from deepirt.data.readers.leaks.ties import find_ties, follows_at_once, long_runs
from deepirt.data.readers.rows import Rows

_MANY = 20  # so many answers whose skill rows agree are no accident


_SPLIT = 0.02  # if more skill rows disagree with their answer, they are steps of a problem


def may_have_skill_rows(rows: Rows) -> bool:
    if rows.skills_listed or rows.itemless:
        return False
    rows.item_skills = rows.columns["item"].decides(rows.columns["skill"])
    return rows.item_skills is None


def merge_tied_skill_rows(rows: Rows, part: str) -> None:
    at, moment = find_ties(rows, part)
    answer = _skill_row_answers(rows, at, group_ids(moment, rows.columns["item"].codes[at]))
    if answer is not None:
        merge(rows, at, answer)


def merge_adjacent_skill_rows(rows: Rows) -> None:
    """Neighbours with one item and result, and different skills, though each has an id or time."""
    item = rows.columns["item"].codes
    at, visit = long_runs(same_as_previous(item, rows.columns["student"].codes))
    answer = _skill_row_answers(rows, at, visit)
    if answer is None:
        return
    later = is_repeat(answer)
    if len(np.unique(answer[later])) < _MANY:
        # A few agree by chance, unless their items nearly always come so, and at one moment.
        on_these_items = np.count_nonzero(np.isin(item, item[at[later]]))
        if later.sum() < 0.1 * on_these_items or not follows_at_once(rows)[at[later]].all():
            return
    merge(rows, at, answer)


def _skill_row_answers(rows: Rows, at: ndarray, visit: ndarray) -> ndarray | None:
    """Answer ids within each visit to an item, where the same skill again is a new attempt.

    None if no rows belong together, or if rows with different skills differ in their results too.
    """
    skill = rows.columns["skill"].codes[at]
    attempt = group_ids(visit, occurrences(group_ids(visit, skill)))
    with_several = np.count_nonzero(np.bincount(attempt) > 1)
    if not with_several:
        return None
    alike = group_ids(visit, rows.columns["correct"][at])
    answer = group_ids(alike, occurrences(group_ids(alike, skill)))
    split = answer.max() - attempt.max()
    return answer if split <= _SPLIT * with_several else None
