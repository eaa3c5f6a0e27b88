"""Merges the rows that the file proves to be one answer.

Left apart, the first of them would give away the result of the others. What the file cannot prove
is left to `doubts`.
"""

import numpy as np
from numpy import ndarray

from deepirt.data.readers import times
from deepirt.data.readers.groups import (
    first_rows,
    group_ids,
    group_sizes,
    is_repeat,
    occurrences,
)
from deepirt.data.readers.leaks.merging import merge
from deepirt.data.readers.leaks.skill_rows import (
    may_have_skill_rows,
    merge_adjacent_skill_rows,
    merge_tied_skill_rows,
)
from deepirt.data.readers.leaks.ties import Runs, find_ties
from deepirt.data.readers.rows import SORTED_BY, Rows

_CHANGES = 0.05  # of the changes that chance gives; tied rows that change more often are retries
_OVERLAP = 0.9  # the share of rows at a time that two exports must have in common
_DOUBLE_CLICKS = 0.002  # the share of rows that may be submitted twice within a second
_MANY = 20  # fewer sets of tied rows than this make a short history
_USUAL_COPIES = 3  # of one row, at most
_DAY = 86_400


def merge_proven(rows: Rows) -> None:
    if rows.order_is_answer:
        _merge_by_order(rows)
    if "export" in rows.columns:
        _merge_exports(rows)
        del rows.columns["export"]
    keys = [part for part in SORTED_BY if part in rows.columns]
    tied = [part for part in keys if len(find_ties(rows, part).at)]
    if not rows.kept or rows.options.repeats == "merge":
        for part in tied:
            _merge_ties(rows, part)
    if may_have_skill_rows(rows):
        for part in tied:
            merge_tied_skill_rows(rows, part)
        if not keys or rows.options.repeats != "keep":
            merge_adjacent_skill_rows(rows)


def _merge_by_order(rows: Rows) -> None:
    """For formats in which an order id names an answer."""
    at, answer = find_ties(rows, "order")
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
    at, moment = find_ties(rows, "time")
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
    at, moment = find_ties(rows, part)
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
