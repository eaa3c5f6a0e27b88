"""Tables whose cells already have types: DataFrames, Parquet, workbooks and JSON Lines."""

import io
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepirt.data.readers.coded import JOIN, Coded, cell_text
from deepirt.data.readers.columns import key, listed
from deepirt.data.readers.sources import Source, check_size, encoding_of
from deepirt.errors import DeepIRTError

TITLE_ROWS = 30  # how far down a header is looked for


class Table(Protocol):
    source: str
    names: list[str]
    ends_line: bool  # False where a file may have been cut short

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        """The `coded` columns as `Coded` text, and the `plain` ones as Arrow arrays."""

    def place(self, row: int) -> str:
        """Where a user finds a data row, such as "line 12"."""


def header_score(cells: Iterable[Any], known: Collection[str]) -> tuple[int, bool]:
    """Known names count first. Failing those, a header is the first row of several cells."""
    keys = [key(cell) for cell in cells]
    return len({k for k in keys if k in known}), sum(map(bool, keys)) > 1


class FrameTable:
    ends_line = True

    def __init__(
        self, source: str, frame: pd.DataFrame, place: Callable[[int], str] | None = None
    ) -> None:
        check_size(source, rows=len(frame))
        self.source, self.frame, self._place = source, frame, place
        self.names = [cell_text(name) for name in frame.columns]

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        return {at: _convert(self.frame.iloc[:, at], at in coded) for at in {*coded, *plain}}

    def place(self, row: int) -> str:
        return self._place(row) if self._place else f"row {row + 1}"


def _convert(column: pd.Series, coded: bool) -> Any:
    if not coded and column.dtype.kind in "iufM":
        return pa.array(column)
    return Coded.of_series(column) if coded else Coded.of_series(column).arrow()


class ParquetTable:
    ends_line = True

    def __init__(self, source: Source) -> None:
        import pyarrow.parquet as pq

        with source.path.open("rb") as file:
            packed = file.read(4) != b"PAR1"
        self.file = pq.ParquetFile(pa.BufferReader(source.read()) if packed else source.path)
        about = self.file.metadata
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        check_size(str(source), size, about.num_rows)
        self.source, self.names = str(source), self.file.schema_arrow.names

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        return {at: self._column(at, at in coded) for at in {*coded, *plain}}

    def _column(self, at: int, coded: bool) -> Any:
        column = self.file.read([self.names[at]]).column(0)
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), JOIN)
            column = pc.binary_join_element_wise(column, "", JOIN)
        # Nullable integers, so that a gap does not round long ids to floats.
        return _convert(column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get), coded)

    def place(self, row: int) -> str:
        return f"row {row + 1}"


def workbook(source: Source, known: Collection[str], sheet: str | None) -> FrameTable:
    sheets = pd.read_excel(
        io.BytesIO(source.read()), sheet_name=None, header=None, dtype=object, na_filter=False
    )
    scores: dict[str, Sequence[tuple[int, bool]]] = {
        name: [header_score(row, known) for row in cells[:TITLE_ROWS].to_numpy()] or [(0, False)]
        for name, cells in sheets.items()
    }
    best = max(max(rows) for rows in scores.values())
    fitting = [
        name for name in sheets if (max(scores[name]) == best if sheet is None else name == sheet)
    ]
    if len(fitting) != 1:
        raise DeepIRTError(
            f"{source} has the sheets {listed(list(sheets))}. Choose one with data.sheet."
        )
    cells, rows = sheets[fitting[0]], scores[fitting[0]]
    if cells.empty:
        raise DeepIRTError(f"{source} is empty. Export the answers again.")
    header = rows.index(max(rows))
    frame = cells[header + 1 :].set_axis(cells.iloc[header], axis=1)
    return FrameTable(str(source), frame, lambda row: f"row {row + header + 2}")


def json_lines(source: Source) -> FrameTable:
    data = source.read().removeprefix(b"\xef\xbb\xbf")
    encoding = encoding_of(data, str(source))

    def lines() -> Iterable[tuple[int, bytes]]:
        return ((n, line) for n, line in enumerate(io.BytesIO(data), 1) if line.strip())

    options = {"dtype": False, "dtype_backend": "numpy_nullable"}
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding)
        frame = pd.concat(pd.read_json(text, lines=True, chunksize=200_000, **options))
    except (ValueError, TypeError, AttributeError):
        for number, line in lines():
            try:
                json.loads(line.decode(encoding)).keys()
            except (ValueError, AttributeError):
                raise DeepIRTError(
                    f"{source}, line {number}: not a whole JSON object. Mend or remove that line; "
                    "if it is the last, the file was cut short."
                ) from None
        raise
    return FrameTable(str(source), frame, lambda row: f"line {[n for n, _ in lines()][row]}")
