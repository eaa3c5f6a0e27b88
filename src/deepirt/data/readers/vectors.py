"""Vectors in an item table: one column of numbers or lists, or numbered columns."""

import re
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from deepirt.data.log import ItemVectors
from deepirt.data.readers import values
from deepirt.data.readers.coded import JOIN, Coded
from deepirt.data.readers.columns import key
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError


def vector_columns(names: Sequence[str], vector: str) -> list[int]:
    """The places of the column `vector`, or else of `vector_0`, `vector_1`, ... by their number."""
    keys = [key(name) for name in names]
    if key(vector) in keys:
        return [keys.index(key(vector))]
    numbered = {}
    for at, found in enumerate(keys):
        match = re.fullmatch(re.escape(key(vector)) + r"(\d+)", found)
        if match:
            numbered[int(match[1])] = at
    return [numbered[number] for number in sorted(numbered)]


def read_vectors(table: Table, ids: list[str], columns: dict[int, Coded]) -> ItemVectors:
    """The `columns` side by side. An item whose cells are all blank has no vector."""
    blocks = [_numbers(table, at, column) for at, column in columns.items()]
    matrix = np.concatenate(blocks, axis=1)  # [rows, width]
    blank = np.isnan(matrix)
    partly = blank.any(axis=1) & ~blank.all(axis=1)
    if partly.any():
        raise DeepIRTError(
            f"{table.source}, {table.place(int(partly.argmax()))}: this item has only a part of "
            "its vector. Fill in the rest, or leave all of it blank."
        )
    row_of: dict[str, int] = {}
    for row in np.flatnonzero(~blank.all(axis=1)).tolist():
        first = row_of.setdefault(ids[row], row)
        if not np.array_equal(matrix[first], matrix[row]):
            raise DeepIRTError(
                f"{table.source}, {table.place(row)}: item {ids[row]!r} already has another "
                "vector. Keep one of the two."
            )
    row_of.pop("", None)
    return ItemVectors(list(row_of), matrix[list(row_of.values())])


def _numbers(table: Table, at: int, column: Coded) -> ndarray:
    """[rows, width], with NaN throughout a blank cell."""
    cells = [_cell_numbers(text) for text in column.labels]
    width = next((len(cell) for cell in cells if len(cell)), 1)
    matrix = np.full((len(cells), width), np.nan, np.float32)
    for code, cell in enumerate(cells):
        if not len(cell):
            continue
        if len(cell) != width or not np.isfinite(cell).all():
            place = table.place(int((column.codes == code).argmax()))
            raise DeepIRTError(
                f"{table.source}, {place}, column {table.names[at]!r}: this is not {width} "
                f"number{'s' * (width > 1)} written in full. Mend it, or leave it blank."
            )
        matrix[code] = cell
    return matrix[column.codes]


def _cell_numbers(text: str) -> ndarray:
    if text.casefold() in values.GAPS:
        members = []
    elif JOIN in text or text[0] in "[({":
        members = re.findall(rf"[^\s,;{JOIN}]+", text.strip("[](){}"))
    else:
        members = [text]
    return np.array([values.number(member) for member in members], np.float32)
