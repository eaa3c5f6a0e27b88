"""Rows that repeat an answer with no id or time to prove it: a join's copies, and skill rows."""

import numpy as np
from numpy import ndarray

from deepirt.data.readers.coded import Coded
from deepirt.data.readers.groups import (
    first_rows,
    group_ids,
    group_sizes,
    occurrences,
    run_ids,
    same_as_previous,
)
from deepirt.data.readers.leaks.agreement import Pairs, count_changes, frozen, in_words, tags
from deepirt.data.readers.leaks.merging import merge
from deepirt.data.readers.leaks.ties import follows_at_once
from deepirt.data.readers.rows import Rows

# The most changes of result, as a share of those expected, that still mean copies.
_OF_ALL_ITEMS = 0.2
_OF_ONE_KIND = 0.1
_EXPLAINED = 0.8  # the share of the suspects that a regular number of copies must account for
_BURST = 0.7  # neighbours change less often than this share of what rows further apart do
_FURTHER = 4  # rows
_SURE = (
    0.02  # two real steps of a problem may always agree, so skill rows must be this share of all
)


def find_copies(rows: Rows) -> str | None:
    """A row, and at once the same item or skill again with the same result."""
    noun = "skill" if rows.itemless else "item"
    return in_words(rows, _copy_suspects(rows), f"repeat the previous row's {noun}")


def _copy_suspects(rows: Rows) -> Pairs:
    """Only the first two rows of a visit to an item count, so that real retries hide nothing."""
    again = same_as_previous(rows.columns["student"].codes, tags(rows).codes)
    pairs = Pairs.of_neighbours(again & ~np.roll(again, 1))
    if not len(pairs.later):
        return pairs
    suspect = frozen(rows, pairs, None, _OF_ONE_KIND if rows.itemless else _OF_ALL_ITEMS)
    suspect |= frozen(rows, pairs, _at_one_moment(rows)[pairs.later], _OF_ONE_KIND)
    for joined_on in tags(rows).codes, rows.columns["student"].codes:
        kind = joined_on[pairs.later]
        suspect |= frozen(rows, pairs, kind, _OF_ONE_KIND)
        # Items or students with too few rows to judge are pooled, if no row of theirs stands alone.
        visits = np.bincount(joined_on[~again])
        never_alone = (np.bincount(kind, minlength=len(visits)) == visits) & (visits > 2)
        suspect |= frozen(rows, pairs, never_alone[kind], _OF_ONE_KIND)
    return pairs.at(suspect)


def _at_one_moment(rows: Rows) -> ndarray:
    """Marks the rows whose time and duration allow them to be a copy of the previous row."""
    marked = follows_at_once(rows)
    if "duration" in rows.columns:
        marked &= same_as_previous(np.nan_to_num(rows.columns["duration"]))
    return marked


def merge_copies(rows: Rows) -> None:
    suspects = _copy_suspects(rows)
    tag = tags(rows).codes
    again = same_as_previous(rows.columns["student"].codes, tag, rows.columns["correct"])
    at_once = again & _at_one_moment(rows)
    if at_once[suspects.later].mean() > 0.5:
        again = at_once
    run = run_ids(again)
    copies = _copies_of_each(rows, run, suspects)
    merge(rows, np.arange(len(rows)), group_ids(run, occurrences(run) // copies))


def _copies_of_each(rows: Rows, alike: ndarray, suspects: Pairs) -> ndarray:
    """For each row, how many rows of its group of `alike` rows make one answer.

    A join repeats all rows, or all of an item or a student, equally often. Then the groups' sizes
    are multiples of that number, and what is left are real retries. Failing such a rule, a group
    of a suspect item is one answer.
    """
    size = group_sizes(alike)
    if np.gcd.reduce(size) > 1:
        return np.full(len(rows), np.gcd.reduce(size))
    tag = tags(rows).codes
    rules = [_common_divisor(size, kind) for kind in (tag, rows.columns["student"].codes)]
    best = max(rules, key=lambda copies: np.count_nonzero(copies > 1))
    if (best[suspects.later] > 1).mean() >= _EXPLAINED:
        return best
    return np.where(np.isin(tag, tag[suspects.later]), size, 1)


def _common_divisor(size: ndarray, kind: ndarray) -> ndarray:
    divisor = np.zeros(kind.max() + 1, np.int64)
    np.gcd.at(divisor, kind, size)
    return divisor[kind]


def find_far_copies(rows: Rows) -> str | None:
    """A student's second row on an item, wherever it is, has the result of the first."""
    if rows.itemless:
        return None
    return in_words(rows, _far_suspects(rows), "repeat an earlier row's item")


def _far_suspects(rows: Rows) -> Pairs:
    item = rows.columns["item"].codes
    visit = group_ids(rows.columns["student"].codes, item)
    second = np.flatnonzero(occurrences(visit) == 1)
    pairs = Pairs(first_rows(visit)[second], second)
    skill = rows.columns["skill"].codes
    suspect = frozen(rows, pairs, None, _OF_ONE_KIND)
    for kind in item[second], skill[pairs.earlier] != skill[second]:
        suspect |= frozen(rows, pairs, kind, _OF_ONE_KIND)
    return pairs.at(suspect)


def merge_far_copies(rows: Rows) -> None:
    columns = rows.columns

    def alike() -> ndarray:
        return group_ids(columns["student"].codes, columns["item"].codes, columns["correct"])

    # First the rows of other skills, where the same skill again is a new attempt; then copies.
    attempt = occurrences(group_ids(alike(), columns["skill"].codes))
    merge(rows, np.arange(len(rows)), group_ids(alike(), attempt))
    if find_far_copies(rows):
        group = alike()
        answers = group_sizes(group) // _copies_of_each(rows, group, _far_suspects(rows))
        merge(rows, np.arange(len(rows)), group_ids(group, occurrences(group) % answers))


def find_skill_rows(rows: Rows) -> str | None:
    """Without items: some skill always has the result of the skill before it."""
    if not _has_only_tags(rows):
        return None
    return in_words(rows, _skill_row_suspects(rows), "follow a row of another skill")


def _has_only_tags(rows: Rows) -> bool:
    """The tags of the three-line format are read as items, but are mostly skills."""
    no_skills = not any(rows.columns["skill"].labels)
    return rows.itemless or (rows.report.format == "three-line" and no_skills)


def _next_skills(rows: Rows) -> Pairs:
    new_tag = ~same_as_previous(tags(rows).codes)
    return Pairs.of_neighbours(same_as_previous(rows.columns["student"].codes) & new_tag)


def _skill_row_suspects(rows: Rows) -> Pairs:
    pairs = _next_skills(rows)
    rows_each = _rows_of_every_answer(rows)
    if rows_each > 1:
        regular = pairs.at(occurrences(rows.columns["student"].codes)[pairs.later] % rows_each > 0)
        return regular.at(frozen(rows, regular, None, 0))
    at_once = frozen(rows, pairs, _at_one_moment(rows)[pairs.later], _OF_ONE_KIND)
    if at_once.any():
        return pairs.at(at_once)
    tag = tags(rows).codes
    both_skills = group_ids(tag[pairs.earlier], tag[pairs.later])
    suspect = frozen(rows, pairs, both_skills, _OF_ONE_KIND)
    if np.count_nonzero(suspect) < _SURE * len(rows):
        return pairs.at(slice(0))
    # With skill rows proven, rarer pairs of skills need less evidence.
    never_changes = count_changes(rows, pairs, both_skills).found == 0
    count = group_sizes(both_skills)
    usual_partners = (count >= 5) & (count >= group_sizes(tag[pairs.later]) / 3)
    return pairs.at(suspect | (never_changes[both_skills] & (usual_partners | (count >= 16))))


def _rows_of_every_answer(rows: Rows) -> int:
    """If every answer has n rows, results change only after a multiple of n."""
    same = same_as_previous(rows.columns["student"].codes, rows.columns["correct"])
    return int(np.gcd.reduce(np.bincount(run_ids(same))))


def merge_skill_rows(rows: Rows) -> None:
    columns = rows.columns
    continues = np.zeros(len(rows), bool)
    continues[_skill_row_suspects(rows).later] = True
    if not rows.itemless:
        columns["skill"] = columns["item"].map(lambda tag: (tag,))
        columns["item"] = Coded.constant("", len(rows))
        rows.item_skills = None
    merge(rows, np.arange(len(rows)), run_ids(continues & same_as_previous(columns["correct"])))


def find_bursts(rows: Rows) -> str | None:
    """Skill rows in no regular pattern, which show only in how soon their agreement fades."""
    if not rows.itemless:
        return None
    student = rows.columns["student"].codes
    correct = rows.columns["correct"]
    later = _next_skills(rows).later
    later = later[later >= _FURTHER]
    later = later[student[later - _FURTHER] == student[later]]
    near = np.count_nonzero(correct[later] != correct[later - 1])
    far = np.count_nonzero(correct[later] != correct[later - _FURTHER])
    if near + 3 * np.sqrt(far) >= _BURST * far or len(later) < 0.2 * len(rows):
        return None
    return (
        f"a row of another skill has the previous row's result {1 - near / len(later):.0%} of the "
        f"time, against {1 - far / len(later):.0%} for rows further apart, as if answers were "
        "repeated for each of their skills"
    )
