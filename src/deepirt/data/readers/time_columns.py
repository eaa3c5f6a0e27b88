"""Finds a time column by its values, where no header has a usual name for one."""

import re
from collections.abc import Callable, Mapping

import numpy as np
from numpy import ndarray

from deepirt.data.readers import times, values
from deepirt.data.readers.columns import key, listed, says_milliseconds
from deepirt.data.readers.groups import first_rows, same_as_previous, stable_order
from deepirt.data.readers.rows import MAYBE_TIME, Rows
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError

_NOT_OF_THE_ANSWER = re.compile("birth|^dob$|^due|deadline|export|enrol|regist|signup|expir")
_AN_ID = re.compile("(id|key|code|number|no|hash|seed|phone)$")
_JUDGED = 25  # cells of a column
_BEGINNING = re.compile("start|begin|shown|open")


def candidates(table: Table, chosen: Mapping[str, int]) -> dict[str, int]:
    """The unused columns whose first cells are dates, in words or as a number."""
    found = {}
    for at, name in enumerate(table.names):
        if at in chosen.values() or _NOT_OF_THE_ANSWER.search(key(name)):
            continue
        cells = [cell for cell in table.sample(at) if not values.is_gap(cell)]
        tests = [times.is_date]
        if not _AN_ID.search(key(name)):
            tests += [times.counts_from_1970, times.is_spreadsheet_time]
        if any(_fits_most(test, cells) for test in tests):
            found[MAYBE_TIME + str(at)] = at
    return found


def _fits_most(test: Callable[[str], bool], cells: list[str]) -> bool:
    """Not all, so that a row of totals or a typing error does not hide a column."""
    some = cells[:: len(cells) // _JUDGED + 1]
    return sum(map(test, some)) > 0.7 * len(some)


def choose_among_candidates(rows: Rows) -> None:
    """Makes the candidate that times the answers the time column, if there is one."""
    parts = [part for part in rows.columns if part.startswith(MAYBE_TIME)]
    columns = {part: rows.columns.pop(part) for part in parts}
    names = {part: rows.report.columns.pop(part) for part in parts}
    read: dict[str, ndarray] = {}
    unclear = []
    for part, column in columns.items():
        try:
            time = times.moments(column, rows.options.day_first, rows.report.source)
        except times.UnusableError:
            unclear.append(part)
        else:
            if _times_the_answers(rows, time):
                read[part] = time
    beginnings = [part for part in read if _BEGINNING.search(key(names[part]))]
    fitting = beginnings or list(read)
    if any(_disagree(rows, read[fitting[0]], read[other]) for other in fitting[1:]):
        raise DeepIRTError(
            f"In {rows.report.source}, the columns {listed([names[part] for part in fitting])} "
            "could each be the time. Choose one with data.columns.time."
        )
    # An unclear one is chosen too, so that its fault is reported as any time column's is.
    for part in (fitting or unclear)[:1]:
        name = names.pop(part)
        rows.columns["time"] = columns[part]
        rows.report.columns["time"] = name
        if says_milliseconds(name):
            rows.milliseconds.add("time")
    rows.report.unused += names.values()


def _times_the_answers(rows: Rows, time: ndarray) -> bool:
    """Not if it is a fact about the student or the item, such as the day on which it was added."""
    student = rows.columns["student"].codes
    if np.array_equal(time, time[first_rows(student)]):
        return False
    first = first_rows(rows.columns["item"].codes)
    shared = int(np.count_nonzero(student != student[first]))  # items met by several students
    return shared < 10 or not np.array_equal(time, time[first])


def _disagree(rows: Rows, one: ndarray, other: ndarray) -> bool:
    """Whether two clocks order more than a few answers differently."""
    student = rows.columns["student"].codes
    order = np.lexsort([other, one])
    order = order[stable_order(student[order])]
    back = same_as_previous(student[order])[1:] & (other[order][1:] < other[order][:-1])
    return bool(back.mean() > 0.02)
