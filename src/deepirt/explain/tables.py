"""Tables as CSV, Parquet, Markdown and LaTeX, with users' text kept as text in each."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from deepirt import files
from deepirt.errors import DeepIRTError

# One table, whole or a few rows at a time.
Frames: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]

_FORMULA = r"^\s*[=@+\-]|^[\t\r]"
_NUMBER = r"^[+\-]?\d*\.?\d+(e[+\-]?\d+)?$"
# An underscore within a word is inert.
_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "–": "--", "−": "$-$"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
)


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet", ".pq"):
        raise DeepIRTError(
            f"Cannot tell the format of {path.name}. End its name in .csv or .parquet."
        )


def write_table(frames: Frames, path: Path) -> None:
    """CSV or Parquet, by the file's name."""
    check_table_name(path)
    if path.suffix.lower() == ".csv":
        write_csv(frames, path)
    else:
        _write_parquet(frames, path)


def write_csv(frames: Frames, path: Path) -> None:
    """A file that a spreadsheet opens with the right letters, and in which it runs nothing."""
    with files.replacing(path) as scratch:
        all_ascii = True
        with scratch.open("wb") as file:
            for lines in _csv_pieces(frames):
                all_ascii &= lines.isascii()
                file.write(lines)
        if not all_ascii:  # without a byte-order mark, Excel takes UTF-8 for a Western code page
            files.prepend(scratch, "\ufeff".encode())


def _write_parquet(frames: Frames, path: Path) -> None:
    tables = map(_to_arrow, _each(frames))
    first = next(tables)
    with files.replacing(path) as scratch, pq.ParquetWriter(scratch, first.schema) as writer:
        writer.write(first)
        for table in tables:
            writer.write(table)


def _each(frames: Frames) -> Iterable[pd.DataFrame]:
    return [frames] if isinstance(frames, pd.DataFrame) else frames


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    columns = []
    for name, column in frame.items():
        if column.dtype != object:
            columns.append(pa.array(column, from_pandas=True))
        elif name == "skills":  # tuples, of which few are distinct
            codes, distinct = pd.factorize(column)
            columns.append(pa.array(list(distinct), pa.list_(pa.string())).take(codes))
        elif name == "flags":
            columns.append(pa.array(["; ".join(own) for own in column], pa.string()))
        else:
            columns.append(pa.array(column.astype("str"), from_pandas=True))
    return pa.table(columns, [str(name) for name in frame.columns])


def _csv_pieces(frames: Frames) -> Iterator[bytes]:
    for n, frame in enumerate(_each(frames)):
        if n == 0:  # the header is users' text too, so it is written as a row
            header = {str(at): [str(name)] for at, name in enumerate(frame.columns)}
            yield _csv_lines(pa.table(header))
        yield _csv_lines(_to_arrow(frame))


def _csv_lines(table: pa.Table) -> bytes:
    table = pa.table([_inert(column) for column in table.columns], table.column_names)
    file = io.BytesIO()
    try:
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style="none"))
    except pa.ArrowInvalid:  # a cell needs quotes; Arrow then quotes all text
        file = io.BytesIO()
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))
    return file.getvalue()


def _inert(column: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running the cell."""
    if pa.types.is_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "~~")
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    labels = pc.unique(column).drop_null()
    like_formula = pc.match_substring_regex(labels, _FORMULA)
    like_number = pc.match_substring_regex(labels, _NUMBER)
    risky = labels.filter(pc.and_not(like_formula, like_number))
    if len(risky) == 0:
        return column
    return pc.if_else(pc.is_in(column, risky), pc.utf8_replace_slice(column, 0, 0, "'"), column)


def cell(value: Any) -> str:
    """A value as people see it."""
    if pd.isna(value):
        return "–"
    if type(value) is int:
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"


def rows(frame: pd.DataFrame) -> list[list[str]]:
    """The header and then each row, as text."""
    header = [str(name) for name in frame.columns]
    body = [[cell(value) for value in row] for row in frame.astype(object).to_numpy().tolist()]
    return [header, *body]


def markdown(frame: pd.DataFrame) -> str:
    escaped = [[_markdown_text(text) for text in row] for row in rows(frame)]
    escaped.insert(1, ["---"] * frame.shape[1])
    return "".join(f"| {' | '.join(row)} |\n" for row in escaped)


def _markdown_text(text: str) -> str:
    one_line = " ".join(text.split())
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", one_line)


def latex(frame: pd.DataFrame) -> str:
    """Needs the booktabs package."""
    lines = []
    for row in rows(frame):
        lines.append(" & ".join(text.translate(_LATEX_ESCAPES) for text in row) + r" \\")
    begin = r"\begin{tabular}{" + "l" * frame.shape[1] + "}"
    top = [begin, r"\toprule", lines[0], r"\midrule"]
    bottom = [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(top + lines[1:] + bottom) + "\n"
