"""Columns as codes into their distinct values, so that Python sees each value only once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from deepirt.data.readers.sources import encoding_of

JOIN = "\x00"  # between the members of a cell that was a sequence


class Coded(NamedTuple):
    codes: ndarray  # int32
    labels: list[Any]  # distinct

    def map(self, function: Callable[[Any], Any]) -> "Coded":
        known: dict[Any, int] = {}
        recode = [known.setdefault(function(label), len(known)) for label in self.labels]
        same = len(known) == len(recode)
        return Coded(self.codes if same else np.array(recode, np.int32)[self.codes], list(known))

    def values(self, function: Callable[[Any], Any], dtype: Any) -> ndarray:
        return np.array([function(label) for label in self.labels], dtype)[self.codes]

    def where(self, test: Callable[[Any], Any]) -> ndarray:
        if not any(map(test, self.labels)):
            return np.zeros(len(self.codes), bool)
        return self.values(test, bool)

    def at(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.labels)

    def used(self) -> "Coded":
        """Without the labels that no row has, and the rest in order of appearance."""
        order = pd.unique(self.codes)
        if np.array_equal(order, np.arange(len(self.labels))):
            return self
        recode = np.zeros(len(self.labels), np.int32)
        recode[order] = np.arange(len(order))
        return Coded(recode[self.codes], [self.labels[code] for code in order])

    def pair(self, other: "Coded") -> "Coded":
        """Each row's two labels as a tuple."""
        partner = np.zeros(len(self.labels), np.int32)
        partner[self.codes] = other.codes
        if np.array_equal(partner[self.codes], other.codes):  # one decides the other: no hashing
            pairs = zip(self.labels, (other.labels[code] for code in partner), strict=True)
            return Coded(self.codes, list(pairs))
        n = len(other.labels)
        codes, keys = pd.factorize(self.codes.astype(np.int64) * n + other.codes)
        labels = [(self.labels[key // n], other.labels[key % n]) for key in keys.tolist()]
        return Coded(codes.astype(np.int32), labels)

    def arrow(self) -> pa.Array:
        return pa.array(self.labels, pa.large_string()).take(self.codes)

    @staticmethod
    def constant(label: Any, rows: int) -> "Coded":
        return Coded(np.zeros(rows, np.int32), [label])

    @staticmethod
    def of_arrow(column: Any, source: str) -> "Coded":
        """From a column of text or undecoded bytes without nulls."""
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        labels = column.dictionary.to_pylist()
        if labels and isinstance(labels[0], bytes):
            encoding = encoding_of(b"\n".join(labels), source)
            labels = [label.decode(encoding) for label in labels]
        return Coded(column.indices.to_numpy(), labels).map(str.strip)

    @staticmethod
    def of_series(column: pd.Series) -> "Coded":
        if column.dtype == object or isinstance(column.dtype, pd.ArrowDtype):
            cells = column.tolist()
            if {list, set, dict, ndarray} & set(map(type, cells)):  # which cannot be hashed
                column = pd.Series(map(cell_text, cells), dtype=object)
        codes, labels = pd.factorize(column, use_na_sentinel=False)
        return Coded(codes.astype(np.int32), labels.tolist()).map(cell_text)


def cell_text(cell: Any) -> str:
    """A typed cell as a text file would spell it."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | tuple | set | frozenset | ndarray):
        return JOIN.join(map(cell_text, cell)) + JOIN
    if pd.isna(cell):
        return ""
    whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return str(int(cell) if whole else cell)
