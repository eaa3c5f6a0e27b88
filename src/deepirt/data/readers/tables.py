"""Tables whose cells already have types: DataFrames, Arrow, Parquet and workbooks."""

import io
from collections.abc import Callable, Collection
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from deepirt.data.log import offsets_of
from deepirt.data.readers.coded import SEQUENCES, Coded, cell_text
from deepirt.data.readers.columns import listed
from deepirt.data.readers.headers import TITLE_ROWS, find_header, names_without_header
from deepirt.data.readers.sources import Source, check_size
from deepirt.data.threads import each
from deepirt.errors import DeepIRTError

SAMPLE_ROWS = 100


class Table(Protocol):
    source: str
    names: list[str]
    ends_line: bool  # False where a file may have been cut short

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        """The `coded` columns as `Coded` text; the `plain` ones as Arrow arrays, if they can be."""

    def sample(self, at: int) -> list[str]:
        """The first cells of a column, by which a layout is recognised."""

    def place(self, row: int) -> str:
        """Where a user finds a data row, such as "line 12"."""


def _row_place(row: int) -> str:
    return f"row {row + 1}"


class FrameTable:
    ends_line = True

    def __init__(
        self, source: str, frame: pd.DataFrame, place: Callable[[int], str] = _row_place
    ) -> None:
        check_size(source, rows=len(frame))
        self.source = source
        self.frame = frame
        self.names = [cell_text(name) for name in frame.columns]
        self._place = place

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        loaded = {at: _plain(self.frame.iloc[:, at]) for at in plain}
        return loaded | {at: Coded.of_series(self.frame.iloc[:, at]) for at in coded}

    def sample(self, at: int) -> list[str]:
        return [cell_text(cell) for cell in self.frame.iloc[:SAMPLE_ROWS, at].tolist()]

    def place(self, row: int) -> str:
        return self._place(row)


def _plain(column: pd.Series) -> Any:
    column = column.infer_objects()
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "iufM":
        return pa.array(column)
    if not any(isinstance(cell, SEQUENCES) for cell in column.iloc[:SAMPLE_ROWS].tolist()):
        return Coded.of_series(column)
    lists = [_as_list(cell) for cell in column.tolist()]
    members = Coded.of_series(pd.Series(list(chain.from_iterable(lists)), dtype=object))
    return pa.LargeListArray.from_arrays(offsets_of(list(map(len, lists))), members.arrow())


def _as_list(cell: Any) -> Any:
    if isinstance(cell, SEQUENCES):
        return cell
    return [cell] if cell_text(cell) else []


class ArrowTable:
    ends_line = True

    def __init__(self, source: str, table: pa.Table, place: Callable[[int], str]) -> None:
        self.source = source
        self.table = table
        self.names = table.column_names
        self._place = place

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        def column(at: int) -> Any:
            return Coded.of_arrow(self.table[at], self.source) if at in coded else self.table[at]

        places = [*coded, *plain]
        return dict(zip(places, each(column, places, len(self.table)), strict=True))

    def sample(self, at: int) -> list[str]:
        return [cell_text(cell) for cell in self.table[at][:SAMPLE_ROWS].to_pylist()]

    def place(self, row: int) -> str:
        return self._place(row)


class ParquetTable:
    """Reads a column at a time, and only those that are asked for."""

    ends_line = True

    def __init__(self, source: Source) -> None:
        import pyarrow.parquet as pq

        with source.path.open("rb") as file:
            packed = file.read(4) != b"PAR1"
        self.file = pq.ParquetFile(pa.BufferReader(source.read()) if packed else source.path)
        about = self.file.metadata
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        check_size(str(source), size, about.num_rows)
        self.source = str(source)
        self.names = self.file.schema_arrow.names

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        loaded = {at: self._column(at) for at in plain}
        return loaded | {at: Coded.of_arrow(self._column(at), self.source) for at in coded}

    def _column(self, at: int) -> pa.ChunkedArray:
        return self.file.read([self.names[at]]).column(0)

    @cached_property
    def _head(self) -> pa.RecordBatch | None:
        return next(self.file.iter_batches(SAMPLE_ROWS), None)

    def sample(self, at: int) -> list[str]:
        return [] if self._head is None else list(map(cell_text, self._head[at].to_pylist()))

    def place(self, row: int) -> str:
        return _row_place(row)


def frame_table(frame: pd.DataFrame) -> FrameTable:
    """A user's DataFrame, whose index counts as columns if it has a name or holds text."""
    named = [name for name in frame.index.names if name and name not in frame.columns]
    if named:
        frame = frame.reset_index(named)
    elif frame.index.inferred_type == "string" and "" not in frame.columns:
        frame = frame.reset_index(names="")
    return FrameTable("the DataFrame", frame)


def workbook(source: Source, known: Collection[str], sheet: str | None) -> FrameTable:
    sheets = pd.read_excel(
        io.BytesIO(source.read()), sheet_name=None, header=None, dtype=object, na_filter=False
    )
    likeness = {name: find_header(_top(cells), known).likeness for name, cells in sheets.items()}
    if sheet is None:
        fitting = [name for name in sheets if likeness[name] == max(likeness.values())]
    else:
        fitting = [name for name in sheets if name == sheet]
    if len(fitting) != 1:
        raise DeepIRTError(
            f"{source} has the sheets {listed(list(sheets))}. Choose one with data.sheet."
        )
    return grid_table(str(source), sheets[fitting[0]], known)


def _top(cells: pd.DataFrame) -> list[list[str]]:
    return [list(map(cell_text, row)) for row in cells[: TITLE_ROWS + 1].to_numpy()]


def grid_table(source: str, cells: pd.DataFrame, known: Collection[str]) -> FrameTable:
    """The table under the header, in cells that may also hold a title."""
    if cells.empty:
        raise DeepIRTError(f"{source} is empty. Export the answers again.")
    top = _top(cells)
    header = find_header(top, known).row
    numbered = names_without_header(top[header:], known)
    first = header if numbered else header + 1
    frame = cells[first:].set_axis(numbered or top[header], axis=1)
    return FrameTable(source, frame, lambda row: _row_place(first + row))
