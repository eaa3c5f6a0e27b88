"""Puts each student's answers in order, and says what did."""

import numpy as np
from numpy import ndarray

from deepirt.data.log import offsets_of
from deepirt.data.readers import time_columns, times
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import key
from deepirt.data.readers.groups import stable_order
from deepirt.data.readers.rows import SORTED_BY, Rows

_RELATIVE = 1e8  # a clock that starts below this does not count from 1970
_SPREADSHEET_START = np.datetime64("1899-12-30", "us")
_MOST_EXPORTS = 4  # that a student's rows are taken to come from; more is a shuffled file


def read_times(rows: Rows) -> None:
    """Turns the order and time columns into arrays, or removes those that order nothing."""
    time_columns.choose_among_candidates(rows)
    for part in SORTED_BY:
        if part not in rows.columns:
            continue
        found = _moments(rows, part)
        names_answers = part == "order" and rows.order_is_answer
        if found is not None and (names_answers or (found != found[0]).any()):
            rows.columns[part] = found
        elif part in rows.report.columns:
            rows.report.unused.append(rows.report.columns.pop(part))
    if "time" in rows.columns and rows.columns["time"].dtype.kind != "M":
        rows.columns["time"] = _in_usual_units(rows, rows.columns["time"])


def _in_usual_units(rows: Rows, time: ndarray) -> ndarray:
    """Numbers are taken as seconds later on, unless their size shows that they count from 1970."""
    if "time" in rows.milliseconds:
        return time / 1000 if rows.own_clocks or time.min() < _RELATIVE else time
    name = key(rows.report.columns.get("time", ""))
    may_be_days = "date" in name or (time.dtype.kind == "f" and not rows.was_log)
    first_day, last_day = times.SPREADSHEET_DAYS
    if may_be_days and first_day < time.min() and time.max() < last_day:
        rows.report.notes.append("Times are read as a spreadsheet's dates, in days since 1900.")
        return _SPREADSHEET_START + np.round(time * 86_400).astype("timedelta64[s]")
    return time


def _moments(rows: Rows, part: str) -> ndarray | None:
    try:
        return times.moments(rows.columns.pop(part), rows.options.day_first, rows.report.source)
    except times.UnusableError as error:
        order_leads = "order" in rows.columns and not rows.time_leads
        spare = part == "time" and (rows.time_is_spare or order_leads)
        if not spare or rows.options.columns.get(part):
            mend = f"Mend it, or ignore the column with data.columns.{part}=false."
            raise rows.fail(error.row, part, f"{error.cause}. {mend}") from None
        rows.report.notes.append(f"Times are not used: one is unclear, as {error.cause}.")
        return None


def put_in_order(rows: Rows) -> None:
    keys = [part for part in SORTED_BY if part in rows.columns]  # the first decides
    if rows.time_leads:
        keys.reverse()
    rows.columns["student"] = rows.columns["student"].used()
    _group_by_student(rows)
    unsorted = [part for part in keys if not rises(rows, part)]
    newest_first = bool(keys) and not rows.ties_in_order and _is_newest_first(rows, keys, unsorted)
    if newest_first:
        _reverse(rows)
    if unsorted[:1] == keys[:1] == ["time"]:
        _number_exports(rows)
    for part in reversed(keys if unsorted or newest_first else []):
        if not rises(rows, part):
            rows.keep(order_by(rows, part))
    rows.report.ordered_by = _in_words(rows, keys, newest_first)


def _group_by_student(rows: Rows) -> None:
    student = rows.columns["student"].codes
    if (student[1:] < student[:-1]).any():
        labels = rows.columns.pop("student").labels  # counted out, which beats gathering
        order = stable_order(student)
        all_rows = len(rows) == rows.report.rows  # then their numbers are the order itself
        numbers = rows.columns.pop("row")
        rows.keep(order)
        rows.columns["row"] = order.astype(np.int32) if all_rows else numbers[order]
        codes = np.arange(len(labels), dtype=np.int32).repeat(np.bincount(student))
        rows.columns["student"] = Coded(codes, labels)


def _steps_back(student: ndarray, moment: ndarray) -> ndarray:
    """Marks, from the second row on, those that lie before their student's previous row."""
    return (moment[1:] < moment[:-1]) & (student[1:] == student[:-1])


def _steps_on(student: ndarray, moment: ndarray) -> ndarray:
    return (moment[1:] > moment[:-1]) & (student[1:] == student[:-1])


def rises(rows: Rows, part: str) -> bool:
    """Whether a column never falls within a student."""
    return not _steps_back(rows.columns["student"].codes, rows.columns[part]).any()


def order_by(rows: Rows, part: str) -> ndarray:
    """The rows by student and then by a column; ties keep their order."""
    order = stable_order(rows.columns[part])
    return order[stable_order(rows.columns["student"].codes[order])]


def _is_newest_first(rows: Rows, keys: list[str], unsorted: list[str]) -> bool:
    student = rows.columns["student"].codes
    moment = rows.columns[keys[0]]
    if keys[0] in unsorted:
        back = np.count_nonzero(_steps_back(student, moment))
        forward = np.count_nonzero(_steps_on(student, moment))
        return bool(back > 1.5 * forward)
    if _steps_on(student, moment).any():
        return False
    # Each student has a single time, so only the order of the students can tell.
    in_file = moment[stable_order(rows.columns["row"])]
    falls = np.count_nonzero(in_file[1:] < in_file[:-1])
    return bool(falls > 2) and not (in_file[1:] > in_file[:-1]).any()


def _reverse(rows: Rows) -> None:
    student = rows.columns["student"].codes
    offsets = offsets_of(np.bincount(student))
    mirrors = offsets[:-1] + offsets[1:] - 1
    rows.keep(mirrors[student] - np.arange(len(rows)))


def _number_exports(rows: Rows) -> None:
    """Where a student's time steps back in a file that is otherwise in order, an export starts."""
    student = rows.columns["student"]
    back = _steps_back(student.codes, rows.columns["time"])
    if 0 < np.count_nonzero(back) < _MOST_EXPORTS * len(student.labels):
        rows.columns["export"] = np.concatenate([[0], np.cumsum(back)]).astype(np.int32)


def _in_words(rows: Rows, keys: list[str], newest_first: bool) -> str:
    words = []
    for part in keys:
        name = rows.report.columns.get(part)
        if name:
            words.append(f"column {name!r}")
        elif part == "time":
            words.append("the times")
        else:
            return "the order in the file"  # which this order was made from
    words.append(
        "the file from its end (newest first)" if newest_first else "the order in the file"
    )
    return ", then ".join(words)
