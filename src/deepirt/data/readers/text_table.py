"""Tables of separated text. Arrow parses them; only the distinct values are decoded."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from deepirt.data.readers.coded import Coded
from deepirt.data.readers.headers import TITLE_ROWS, find_header, names_without_header
from deepirt.data.readers.sources import Source
from deepirt.data.readers.tables import SAMPLE_ROWS
from deepirt.data.threads import each
from deepirt.errors import DeepIRTError

SEPARATORS = "\t;,|"  # a comma may also be a decimal mark, so it does not come first
_BLOCK = 16 << 20  # bytes that Arrow parses at a time
csv.field_size_limit(1 << 30)  # a pyKT cell holds a whole sequence


class Record(NamedTuple):
    start: int  # its first line, from 0
    stop: int  # the line after its last; a quoted cell may hold line breaks
    cells: list[str]


def _first_records(head: str, separator: str, count: int, skip: int = 0) -> list[Record]:
    lines = islice(io.StringIO(head, newline=""), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = []
    start = skip
    for cells in islice(reader, count):
        records.append(Record(start, skip + reader.line_num, [cell.strip() for cell in cells]))
        start = skip + reader.line_num
    return records


def _of_single_bytes(column: pa.ChunkedArray) -> Coded | None:
    """Where each cell is one ASCII character, as results mostly are, its byte needs no hashing."""
    try:
        chunks = column.cast(pa.binary(1)).chunks
    except pa.ArrowInvalid:
        return None
    parts = [np.frombuffer(c.buffers()[1], np.uint8, len(c), c.offset) for c in chunks if len(c)]
    if not parts:
        return None
    cells = np.concatenate(parts)
    if cells.max() > 127:
        return None
    present = np.zeros(128, bool)
    present[cells] = True
    code_of = np.cumsum(present, dtype=np.int32) - 1
    return Coded(code_of[cells], list(map(chr, np.flatnonzero(present)))).map(str.strip)


class TextTable:
    def __init__(self, file: Source, separator: str, skip: int, names: list[str]) -> None:
        self.file = file
        self.source = str(file)
        self.separator = separator
        self.skip = skip  # lines before the first data row
        self.names = names
        self.ends_line = True

    @staticmethod
    def find(file: Source, known: Collection[str]) -> "TextTable":
        """The table under the line, and with the separator, that give the likeliest header."""
        head = file.text_head
        separators = " " if re.match(r"[01]( [01])+\s*\n", head) else SEPARATORS
        records = {s: _first_records(head, s, TITLE_ROWS + 1) for s in separators}
        headers = {s: find_header([r.cells for r in records[s]], known) for s in separators}
        separator = max(separators, key=lambda s: (headers[s].likeness, -headers[s].row))
        header, *below = records[separator][headers[separator].row :]
        numbered = names_without_header([record.cells for record in (header, *below)], known)
        if numbered:
            return TextTable(file, separator, header.start, numbered)
        names = header.cells
        first = next((record.cells for record in below if any(record.cells)), names)
        if len(first) == len(names) + 1 and not first[-1]:  # only the rows end in a separator
            names = [*names, ""]
        elif len(first) == len(names) - 1 and not names[-1]:  # only the header does
            names = names[:-1]
        return TextTable(file, separator, header.stop, names)

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        flags = {at for at in coded if all(len(cell) == 1 for cell in self.sample(at))}
        table = self.parse(set(coded) - flags, {*plain, *flags})
        rows = len(table)
        columns = dict(zip(map(int, table.column_names), table.columns, strict=True))
        del table  # so that each column is freed as soon as it is converted

        def convert(at: int) -> None:
            quick = _of_single_bytes(columns[at]) if at in flags else None
            columns[at] = quick or Coded.of_arrow(columns[at], self.source)

        each(convert, coded, rows)
        pa.default_memory_pool().release_unused()
        return columns

    @cached_property
    def _head(self) -> list[list[str]]:
        records = _first_records(self.file.text_head, self.separator, SAMPLE_ROWS, self.skip)
        return [record.cells for record in records if len(record.cells) == len(self.names)]

    def sample(self, at: int) -> list[str]:
        return [cells[at] for cells in self._head]

    def parse(
        self, coded: Collection[int], plain: Collection[int], checked: bool = False
    ) -> pa.Table:
        """Columns of undecoded bytes, named by their place. `checked`: all records are sound."""
        kinds = {str(at): pa.binary() for at in plain}
        kinds |= {str(at): pa.dictionary(pa.int32(), pa.binary()) for at in coded}
        names = [str(at) for at in range(len(self.names))]
        reading = arrow_csv.ReadOptions(skip_rows=self.skip, column_names=names, block_size=_BLOCK)
        parsing = arrow_csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=checked,
            invalid_row_handler=(lambda row: "skip") if checked else None,
        )
        converting = arrow_csv.ConvertOptions(column_types=kinds, include_columns=list(kinds))
        try:
            with self.file.open() as stream:
                table = arrow_csv.read_csv(stream, reading, parsing, converting)
        except pa.ArrowInvalid:
            if checked:
                raise
            # Arrow also objects to lines of mere spaces, and to a header with nothing under it.
            if self._check_records():
                return self.parse(coded, plain, checked=True)
            return pa.schema(kinds).empty_table()
        self.ends_line = stream.ends_line
        # Rows and lines differ where a cell holds a line break, or a quote never closes.
        whole = stream.ends_line and stream.lines == self.skip + len(table)
        if stream.quoted and not whole and not checked:
            self._check_records()
            return self.parse(coded, plain, checked=True)
        return table

    def _records(self) -> Iterator[Record]:
        """Each data row: slow, so only for finding a fault."""
        with self.file.open() as stream:
            text = io.TextIOWrapper(io.BufferedReader(stream), "latin-1", newline="")
            lines = islice(text, self.skip, None)
            reader = csv.reader(lines, delimiter=self.separator, strict=True)
            start = self.skip
            try:
                for cells in reader:
                    stop = self.skip + reader.line_num
                    if len(cells) == len(self.names) or "".join(cells).strip():
                        yield Record(start, stop, cells)
                    start = stop
            except csv.Error:
                raise DeepIRTError(
                    f"{self.source}, line {start + 1}: a quote opens and does not close at the end "
                    "of its cell. Mend that line; if it is the last, the file was cut short."
                ) from None

    def _check_records(self) -> int:
        """Their number, if each has as many cells as the header."""
        count = 0
        records = self._records()
        for start, _, cells in records:
            count += 1
            if len(cells) == len(self.names):
                continue
            if len(cells) < len(self.names) and next(records, None) is None:
                mend = "The file was cut short: export it again, or remove that line."
            else:
                mend = f"Mend that line; a value that holds {self.separator!r} needs quotes."
            raise DeepIRTError(
                f"{self.source}, line {start + 1}: {len(cells)} values where {len(self.names)} "
                f"are expected. {mend}"
            )
        return count

    def place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None)).start + 1}"
