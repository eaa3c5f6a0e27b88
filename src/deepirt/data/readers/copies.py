"""Merges the rows that the file proves to be one answer.

Left apart, the first of them would give away the result of the others. What the file cannot prove
is left to `doubts`.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.readers import ordering, times
from deepirt.data.readers.groups import (
    first_rows,
    group_ids,
    group_sizes,
    in_long_run,
    is_repeat,
    occurrences,
    run_ids,
    same_as_previous,
)
from deepirt.data.readers.merging import merge
from deepirt.data.readers.rows import SORTED_BY, Rows

_CHANGES = 0.05  # of the changes that chance gives; tied rows that change more often are retries
_OVERLAP = 0.9  # the share of rows at a time that two exports must have in common
_DOUBLE_CLICKS = 0.002  # the share of rows that may be submitted twice within a second
_SPLIT = 0.02  # if more skill rows disagree with their answer, they are steps of a problem
_MANY = 20  # so many answers whose skill rows agree are no accident
_USUAL_COPIES = 3
_DAY = 86_400


class Runs(NamedTuple):
    """Runs of two rows or more."""

    at: ndarray  # the rows' places, run after run
    run: ndarray  # each one's run


def merge_proven(rows: Rows) -> None:
    if rows.order_is_answer:
        _merge_by_order(rows)
    if "export" in rows.columns:
        _merge_exports(rows)
        del rows.columns["export"]
    keys = [part for part in SORTED_BY if part in rows.columns]
    tied = [part for part in keys if len(_ties(rows, part).at)]
    if not rows.kept or rows.options.repeats == "merge":
        for part in tied:
            _merge_ties(rows, part)
    if _may_have_skill_rows(rows):
        for part in tied:
            _merge_tied_skill_rows(rows, part)
        if not keys or rows.options.repeats != "keep":
            _merge_adjacent_skill_rows(rows)


def _runs(continues: ndarray) -> Runs:
    at = in_long_run(continues) if continues.any() else np.empty(0, np.int64)
    return Runs(at, run_ids(continues[at]))


def _ties(rows: Rows, part: str) -> Runs:
    """The rows that share their student and their order or time."""
    student = rows.columns["student"].codes
    key = rows.columns[part]
    only_key = not all(other in rows.columns for other in SORTED_BY)
    if only_key or ordering.rises(rows, part):
        return _runs(same_as_previous(key, student))
    order = ordering.order_by(rows, part)
    runs = _runs(same_as_previous(key[order], student))
    return Runs(order[runs.at], runs.run)


def _merge_by_order(rows: Rows) -> None:
    """For formats in which an order id names an answer."""
    at, answer = _ties(rows, "order")
    results = rows.columns["correct"][at]
    differs = results != results[first_rows(answer)]
    if differs.any():
        raise rows.fail(
            at[differs.argmax()],
            "correct",
            "this row has the order of an earlier one, and another result. Mend or remove it.",
        )
    merge(rows, at, answer)


def _merge_exports(rows: Rows) -> None:
    """Where two exports cover the same time and hold the same rows, however coarse the clock."""
    columns = rows.columns
    at, moment = _ties(rows, "time")
    export = columns["export"][at]
    in_first = export == export[first_rows(moment)]
    if in_first.all():
        return
    content = group_ids(
        moment, columns["item"].codes[at], columns["skill"].codes[at], columns["correct"][at]
    )
    # The second retry in one export is the copy of the second in the other, not of the first.
    answer = group_ids(content, occurrences(group_ids(content, export)))
    possible = np.minimum(np.bincount(moment, in_first), np.bincount(moment, ~in_first))
    found = np.minimum(np.bincount(moment, is_repeat(answer)), possible)
    if found.sum() >= _OVERLAP * possible.sum():
        merge(rows, at, answer)


def _merge_ties(rows: Rows, part: str) -> None:
    """Rows with the same item and result are one answer, if they share an order or a fine time."""
    columns = rows.columns
    at, moment = _ties(rows, part)
    if part == "time" and _is_whole(columns["time"], _DAY):
        rows.kept = "ties"
        return
    slot = group_ids(moment, columns["item"].codes[at])
    is_fine = _is_fine(rows, part, Runs(at, moment), slot)
    # Copies also agree in these, whereas retries seldom do.
    witness = "time" if part == "order" else "duration"
    if witness in columns and not rows.itemless:
        slot = group_ids(slot, columns[witness][at])
    repeats = np.count_nonzero(is_repeat(slot))
    if not repeats:
        return
    results = columns["correct"][at]
    changes = np.count_nonzero(results != results[first_rows(slot)])
    right = results[is_repeat(slot)].mean()
    if not is_fine or changes > _CHANGES * repeats * 2 * right * (1 - right):
        rows.kept = "ties"
        return
    answer = group_ids(slot, results)
    if part == "time" and rows.options.repeats != "merge":
        answer = _spare_double_clicks(rows, Runs(at, moment), answer)
    merge(rows, at, answer)


def _is_fine(rows: Rows, part: str, ties: Runs, slot: ndarray) -> bool:
    """Whether an order or a time tells answers apart."""
    if part == "time":
        if _shows_seconds(rows.columns["time"]):
            return True
        # A short history, with long runs on one skill, shows nothing about its clock.
        alike = np.bincount(group_ids(slot, rows.columns["skill"].codes[ties.at]))
        if len(alike) < _MANY and alike.max(initial=0) > _USUAL_COPIES:
            return False
    return _tells_items_apart(rows, ties.run, slot)


def _is_whole(time: ndarray, seconds: int) -> bool:
    """Whether times of a known unit are all multiples of so many seconds, in some time zone."""
    ticks = times.ticks_per_second(time)
    if ticks is None:
        return False
    some = times.as_ticks(time[:: len(time) // 10_000 + 1])
    rest = np.unique(some % (seconds * ticks))
    return len(rest) <= 2 and not (rest % (min(seconds, 900) * ticks)).any()  # 2, for summer time


def _shows_seconds(time: ndarray) -> bool:
    return times.ticks_per_second(time) is not None and not _is_whole(time, 60)


def _tells_items_apart(rows: Rows, moment: ndarray, slot: ndarray) -> bool:
    """Whether a student's next item has a new order or time, more often than not."""
    moments = int(moment.max(initial=-1)) + 1
    next_item_tied = int(slot.max(initial=-1)) + 1 - moments
    students = len(rows.columns["student"].labels)
    next_item_later = len(rows) - (len(moment) - moments) - students
    return next_item_tied <= next_item_later


def _spare_double_clicks(rows: Rows, ties: Runs, answer: ndarray) -> ndarray:
    """Leaves apart a rare second submission within the same whole second, on the next line."""
    time = rows.columns["time"]
    attempt = occurrences(group_ids(answer, rows.columns["skill"].codes[ties.at]))
    within_seconds = times.as_ticks(time[ties.at]) % (times.ticks_per_second(time) or 1)
    if np.count_nonzero(attempt) > _DOUBLE_CLICKS * len(rows) or within_seconds.any():
        return answer
    line = rows.columns["row"][ties.at]
    together = abs(line - line[first_rows(ties.run)]) < group_sizes(ties.run)
    attempt[~together] = 0
    spared = np.count_nonzero(attempt)
    if spared:
        rows.kept = "ties"
        rows.report.notes.append(
            f"Kept {spared:,} answers that were submitted again within a second; "
            "data.repeats=merge merges them."
        )
    return group_ids(answer, attempt)


def _may_have_skill_rows(rows: Rows) -> bool:
    if rows.skills_listed or rows.itemless:
        return False
    rows.item_skills = rows.columns["item"].decides(rows.columns["skill"])
    return rows.item_skills is None


def _merge_tied_skill_rows(rows: Rows, part: str) -> None:
    at, moment = _ties(rows, part)
    answer = _skill_row_answers(rows, at, group_ids(moment, rows.columns["item"].codes[at]))
    if answer is not None:
        merge(rows, at, answer)


def _merge_adjacent_skill_rows(rows: Rows) -> None:
    """Neighbours with one item and result, and different skills, though each has an id or time."""
    item = rows.columns["item"].codes
    at, visit = _runs(same_as_previous(item, rows.columns["student"].codes))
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


def follows_at_once(rows: Rows) -> ndarray:
    """Marks the rows that come too soon after the previous one to be a new answer.

    Without times, any row may.
    """
    if "time" not in rows.columns:
        return np.ones(len(rows), bool)
    time = rows.columns["time"]
    ticks = times.as_ticks(time)
    gap = abs(np.diff(ticks, prepend=ticks[0]))
    second = times.ticks_per_second(time)
    return gap <= (second / 2 if second else np.quantile(gap, 0.9) / 100)
