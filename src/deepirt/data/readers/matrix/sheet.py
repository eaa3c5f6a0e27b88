"""A matrix's cells, and which of its rows are students and which are summaries."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import key
from deepirt.data.readers.tables import Table

_SUMMARY = re.compile(
    r"(overall|group|class|item)?(average|mean|median|total|sum)s?(score|correct)?"
    r"|(percent|proportion)?correct|pvalue|difficulty"
)
_MOST_POINTS = re.compile(r"pointspossible|outof|maximum|max(imum)?(points|marks?|score)")
_LABEL_COLUMNS = 3  # a summary row has its label in one of the first columns


class Sheet(NamedTuple):
    source: str
    names: list[str]
    columns: dict[int, Coded]
    students: ndarray  # marks the rows that are a student's
    summaries: ndarray  # marks totals, averages and the like
    points_row: int | None  # the one that gives each item's points

    def cells(self, at: int) -> list[str]:
        """The distinct cells of a column, in students' rows."""
        return self.columns[at].at(self.students).used().labels

    def is_filled(self, at: int) -> bool:
        return "" not in self.cells(at)

    def distinct_share(self, at: int) -> float:
        return len(self.cells(at)) / max(int(self.students.sum()), 1)


def read_sheet(table: Table) -> Sheet:
    columns = table.load(range(len(table.names)), ())
    ordered = [columns[at] for at in range(len(columns))]
    points = _labelled(ordered, _MOST_POINTS)
    leading = range(min(len(columns), _LABEL_COLUMNS))
    header_again = np.all([columns[at].where(table.names[at].__eq__) for at in leading], axis=0)
    header_again &= any(is_words(table.names[at]) for at in leading)
    summaries = _labelled(ordered, _SUMMARY) | points | header_again
    filled = np.zeros(len(summaries), bool)
    for column in ordered:
        filled |= column.where(bool)
    points_row = int(points.argmax()) if points.any() else None
    return Sheet(table.source, table.names, columns, filled & ~summaries, summaries, points_row)


def _labelled(columns: list[Coded], label: re.Pattern[str]) -> ndarray:
    """Marks the rows that have such a label at one of their ends."""

    def is_label(text: str) -> bool:
        return bool(label.fullmatch(key(text))) and not values.is_result(text)

    marked = np.zeros(len(columns[0].codes), bool)
    for end in columns[:_LABEL_COLUMNS], columns[-_LABEL_COLUMNS:]:
        has_label = np.any([column.where(is_label) for column in end], axis=0)
        if has_label.any():
            # A label stands alone, whereas a student called Sum has a first name or an address too.
            marked |= has_label & (sum(column.values(is_words, np.int8) for column in end) == 1)
    return marked


def is_words(text: str) -> bool:
    has_letters = bool(re.search(r"[^\W\d_]", text))
    return has_letters and not values.is_gap(text) and math.isnan(values.number(text))
