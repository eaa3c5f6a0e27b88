"""Columns as codes into their distinct values, so that Python sees each value only once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from deepirt.data.readers.sources import encoding_of

JOIN = "\x00"  # after each member of a cell that was a sequence
SEQUENCES = (list, tuple, set, frozenset, ndarray)


class Coded(NamedTuple):
    codes: ndarray  # int32
    labels: list[Any]  # distinct

    def map(self, function: Callable[[Any], Any]) -> "Coded":
        known: dict[Any, int] = {}
        recode = [known.setdefault(function(label), len(known)) for label in self.labels]
        if len(known) == len(recode):
            return Coded(self.codes, list(known))
        return Coded(np.array(recode, np.int32)[self.codes], list(known))

    def values(self, function: Callable[[Any], Any], dtype: Any) -> ndarray:
        return np.array([function(label) for label in self.labels], dtype)[self.codes]

    def where(self, test: Callable[[Any], Any]) -> ndarray:
        if not any(map(test, self.labels)):
            return np.zeros(len(self.codes), bool)
        return self.values(test, bool)

    def at(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.labels)

    def label_at(self, row: int) -> Any:
        return self.labels[self.codes[row]]

    def cells(self) -> list[Any]:
        return [self.labels[code] for code in self.codes.tolist()]

    def used(self) -> "Coded":
        """Without the labels that no row has, and the rest in order of appearance."""
        order = pd.unique(self.codes)
        if np.array_equal(order, np.arange(len(self.labels))):
            return self
        recode = np.zeros(len(self.labels), np.int32)
        recode[order] = np.arange(len(order))
        return Coded(recode[self.codes], [self.labels[code] for code in order])

    def decides(self, other: "Coded") -> ndarray | None:
        """For each label, the one code of `other` that goes with it; None if there are several."""
        partner = np.zeros(len(self.labels), np.int32)
        if len(other.labels) == 1:
            return partner
        partner[self.codes] = other.codes
        return partner if np.array_equal(partner[self.codes], other.codes) else None

    def pair(self, other: "Coded", partner: ndarray | None = None) -> "Coded":
        """Each row's two labels as a tuple. `partner` is `decides(other)`, if that is known."""
        if partner is None:
            partner = self.decides(other)
        if partner is not None:  # the usual case, which needs no hashing
            partners = [other.labels[code] for code in partner.tolist()]
            return Coded(self.codes, list(zip(self.labels, partners, strict=True)))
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
    def numbered(rows: int) -> "Coded":
        """The labels 1, 2, ..., for a source that names no students."""
        return Coded(np.arange(rows, dtype=np.int32), [str(n) for n in range(1, rows + 1)])

    @staticmethod
    def of_arrow(column: Any, source: str) -> "Coded":
        """From an Arrow column of any type, undecoded bytes included."""
        if pa.types.is_nested(column.type):
            return _of_nested(column, source)
        if column.null_count and pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode(null_encoding="encode")
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        labels = column.dictionary.to_pylist()
        is_text = any(isinstance(label, bytes) for label in labels[:2])  # one of them may be null
        if is_text:
            encoding = encoding_of(b"\n".join(filter(None, labels)), source)
            labels = [(label or b"").decode(encoding) for label in labels]
        if column.null_count:  # a column of nothing but nulls
            return Coded.constant("", len(column))
        codes = column.indices.to_numpy().astype(np.int32, copy=False)
        return Coded(codes, labels).map(str.strip if is_text else cell_text)

    @staticmethod
    def of_series(column: pd.Series) -> "Coded":
        if column.dtype == object or isinstance(column.dtype, pd.ArrowDtype):
            cells = column.tolist()
            unhashable = {list, set, dict, ndarray} & set(map(type, cells))
            if unhashable:
                column = pd.Series(map(cell_text, cells), dtype=object)
        codes, labels = pd.factorize(column, use_na_sentinel=False)
        return Coded(codes.astype(np.int32), labels.tolist()).map(cell_text)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _of_nested(column: Any, source: str) -> Coded:
    if not is_list(column.type) or pa.types.is_nested(column.type.value_type):
        return Coded.of_series(pd.Series(column.to_pylist(), dtype=object))
    joined = pc.binary_join(column.cast(pa.list_(pa.string())), JOIN)
    return Coded.of_arrow(pc.binary_join_element_wise(joined, "", JOIN), source)


def cell_text(cell: Any) -> str:
    """A typed cell as a text file would spell it."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, SEQUENCES):
        return JOIN.join(map(cell_text, cell)) + JOIN
    if pd.isna(cell):
        return ""
    whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return str(int(cell) if whole else cell)
