"""A matrix's cells as results: points become a share of the item's."""

import math

import numpy as np

from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.matrix.item_columns import OUT_OF, ItemColumn
from deepirt.data.readers.matrix.sheet import Sheet
from deepirt.data.readers.options import Options
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError

_UNGRADED = {"--", "requires grading", "not yet graded", "needs grading", "ex"}


def all_results(table: Table, sheet: Sheet, items: list[ItemColumn], options: Options) -> Coded:
    """All cells, row after row, with points as a share of the item's."""
    codes = np.empty((len(items), len(sheet.students)), np.int32)
    known: dict[str, int] = {"": 0}
    for number, column in enumerate(items):
        results = _shares(table, sheet, column, options)
        codes[number] = results.values(lambda text: known.setdefault(text, len(known)), np.int32)
        if column.response is not None:
            unanswered = sheet.columns[column.response].where(lambda text: not text)
            wrong = results.where(lambda text: text in ("0", ""))
            if wrong[unanswered & sheet.students].all():  # else the responses are pictures or files
                codes[number, unanswered] = 0
    return Coded(codes.T.ravel(), list(known))


def _shares(table: Table, sheet: Sheet, column: ItemColumn, options: Options) -> Coded:
    cells = sheet.columns[column.at]
    shares = {text: _share(text, column.most) for text in cells.labels}
    if options.pass_mark is None and options.right is None:
        partial = cells.where(lambda text: 0 < shares[text] < 1) & sheet.students
        if partial.any():
            row = int(partial.argmax())
            raise DeepIRTError(
                f"{table.source}, {table.place(row)}, item {column.item[:40]!r}: "
                f"{cells.label_at(row)!r} is partial credit. Give the share of an item's points "
                "that counts as right: data.pass_mark=1 for all of them, or 0.5 for half."
            )
    elif (options.pass_mark or 0) > 1 and not all(map(math.isnan, shares.values())):
        raise DeepIRTError(
            f"{table.source} states each item's points, so data.pass_mark is a share of them. "
            "Set it to at most 1, such as 0.5 for half."
        )

    def result(text: str) -> str:
        if not math.isnan(shares[text]):
            return f"{shares[text]:g}"
        return "" if text.casefold() in _UNGRADED or OUT_OF.fullmatch(text) else text

    return cells.map(result)


def _share(text: str, most: float | None) -> float:
    """From 0 to 1, so that a penalty is wrong and a bonus right. NaN if the cell gives none."""
    parts = OUT_OF.fullmatch(values.unquote(text))
    points = values.number(parts[1] if parts else values.unquote(text))
    if parts:
        most = values.number(parts[2])
    if not most or math.isnan(points):
        return math.nan
    return min(max(points / most, 0), 1)
