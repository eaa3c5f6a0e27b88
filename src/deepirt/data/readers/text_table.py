"""Tables of separated text. Arrow parses them; only the distinct values are decoded."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from deepirt.data.readers.coded import Coded
from deepirt.data.readers.sources import Source
from deepirt.data.readers.tables import TITLE_ROWS, header_score
from deepirt.data.threads import each
from deepirt.errors import DeepIRTError

SEPARATORS = ",\t;|"
csv.field_size_limit(1 << 30)  # a pyKT cell holds a whole sequence


def split_lines(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text)


class TextTable:
    def __init__(self, file: Source, separator: str, skip: int, names: list[str]) -> None:
        self.file, self.source, self.ends_line = file, str(file), True
        self.separator, self.skip, self.names = separator, skip, names

    @staticmethod
    def find(file: Source, lines: Sequence[str], known: Collection[str]) -> "TextTable":
        """The table under the line, and with the separator, that give the likeliest header."""

        def cells(line: str, separator: str) -> list[str]:
            found = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            return [cell.strip() for cell in found]

        at, separator = max(
            ((at, s) for at in range(min(len(lines), TITLE_ROWS)) for s in SEPARATORS),
            key=lambda choice: header_score(cells(lines[choice[0]][:20_000], choice[1]), known),
        )
        names = cells(lines[at], separator)
        first = cells(next((line for line in lines[at + 1 :] if line.strip()), ""), separator)
        if len(first) == len(names) + 1 and not first[-1]:  # only the rows end in a separator
            names.append("")
        elif len(first) == len(names) - 1 and not names[-1]:  # only the header does
            names.pop()
        return TextTable(file, separator, at + 1, names)

    def load(self, coded: Collection[int], plain: Collection[int]) -> dict[int, Any]:
        table = self.parse(coded, plain)
        columns, rows = (
            dict(zip(map(int, table.column_names), table.columns, strict=True)),
            len(table),
        )
        del table  # so that each column is freed as soon as it is converted

        def convert(at: int) -> None:
            columns[at] = Coded.of_arrow(columns[at], self.source)

        each(convert, coded, rows)
        pa.default_memory_pool().release_unused()
        return columns

    def parse(
        self, coded: Collection[int], plain: Collection[int], checked: bool = False
    ) -> pa.Table:
        kinds = {str(at): pa.binary() for at in plain}
        kinds |= {str(at): pa.dictionary(pa.int32(), pa.binary()) for at in coded}
        names = [str(at) for at in range(len(self.names))]
        try:
            with self.file.open() as stream:
                table = arrow_csv.read_csv(
                    stream,
                    arrow_csv.ReadOptions(
                        skip_rows=self.skip, column_names=names, block_size=16 << 20
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=checked,
                        invalid_row_handler=(lambda row: "skip") if checked else None,
                    ),
                    arrow_csv.ConvertOptions(column_types=kinds, include_columns=list(kinds)),
                )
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

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each data row with its line number: slow, so only for naming a fault."""
        with self.file.open() as stream:
            text = io.TextIOWrapper(io.BufferedReader(stream), "latin-1", newline="")
            lines = islice(text, self.skip, None)
            reader, done = csv.reader(lines, delimiter=self.separator, strict=True), 0
            try:
                for cells in reader:
                    if len(cells) == len(self.names) or "".join(cells).strip():
                        yield self.skip + done + 1, cells
                    done = reader.line_num
            except csv.Error:
                raise DeepIRTError(
                    f"{self.source}, line {self.skip + done + 1}: a quote opens and does not close "
                    "at the end of its cell. Mend that line; if it is the last, the file was cut "
                    "short."
                ) from None

    def _check_records(self) -> int:
        count, records = 0, self._records()
        for line, cells in records:
            count += 1
            if len(cells) != len(self.names):
                cut = len(cells) < len(self.names) and next(records, None) is None
                mend = (
                    "The file was cut short: export it again, or remove that line."
                    if cut
                    else f"Mend that line; a value that holds {self.separator!r} needs quotes."
                )
                raise DeepIRTError(
                    f"{self.source}, line {line}: {len(cells)} values where {len(self.names)} "
                    f"are expected. {mend}"
                )
        return count

    def place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None))[0]}"
