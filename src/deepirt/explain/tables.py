"""Tables as CSV, Markdown and LaTeX, with users' text kept as text in each."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from deepirt import files
from deepirt.errors import DeepIRTError

_FORMULA = r"^\s*[=@+\-]|^[\t\r]"
_NUMBER = r"^[+\-]?\d*\.?\d+(e[+\-]?\d+)?$"


def _inert(column: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running the cell."""
    if pa.types.is_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "~~")
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    labels = pc.unique(column).drop_null()
    risky = pc.and_not(*(pc.match_substring_regex(labels, p) for p in (_FORMULA, _NUMBER)))
    if not pc.any(risky).as_py():
        return column
    marked = pc.is_in(column, labels.filter(risky))
    return pc.if_else(marked, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _arrow(frame: pd.DataFrame) -> pa.Table:
    columns = []
    for name, column in frame.items():
        if name == "skills" and column.dtype == object:
            codes, distinct = pd.factorize(column)
            columns.append(pa.array(list(distinct), pa.list_(pa.string())).take(codes))
        else:
            mixed = column.dtype == object
            columns.append(pa.array(column.astype("str") if mixed else column, from_pandas=True))
    return pa.table(columns, list(map(str, frame.columns)))


def _csv(table: pa.Table) -> bytes:
    table = pa.table(list(map(_inert, table.columns)), table.column_names)
    try:
        csv.write_csv(
            table,
            text := io.BytesIO(),
            csv.WriteOptions(include_header=False, quoting_style="none"),
        )
    except pa.ArrowInvalid:  # a cell needs quotes; Arrow then quotes all text
        csv.write_csv(table, text := io.BytesIO(), csv.WriteOptions(include_header=False))
    return text.getvalue()


def write_csv(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    with files.replacing(path) as scratch:
        wide = False
        with scratch.open("wb") as file:
            for n, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
                header = pa.table({str(at): [str(name)] for at, name in enumerate(frame.columns)})
                data = (b"" if n else _csv(header)) + _csv(_arrow(frame))
                wide |= not data.isascii()
                file.write(data)
        if wide:  # without a byte-order mark, Excel takes UTF-8 for a Western code page
            files.prepend(scratch, "\ufeff".encode())


def write_table(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """CSV or Parquet, by the file's name."""
    if path.suffix.lower() == ".csv":
        return write_csv(frames, path)
    if path.suffix.lower() not in (".parquet", ".pq"):
        raise DeepIRTError(f"Cannot tell the format of {path}. End its name in .csv or .parquet.")
    tables = map(_arrow, [frames] if isinstance(frames, pd.DataFrame) else frames)
    first = next(tables)
    with files.replacing(path) as scratch, pq.ParquetWriter(scratch, first.schema) as writer:
        writer.write(first)
        for table in tables:
            writer.write(table)


def cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}".replace("-0.000", "0.000")
    return f"{value:,}" if type(value) is int else str(value)


def rows(frame: pd.DataFrame) -> list[list[str]]:
    return [
        list(map(str, frame.columns)),
        *([cell(v) for v in row] for row in frame.astype(object).to_numpy().tolist()),
    ]


def markdown(frame: pd.DataFrame) -> str:
    def plain(text: str) -> str:
        marks = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"  # an underscore within a word is inert
        return re.sub(marks, r"\\\g<0>", " ".join(text.split()))

    head, *body = ([plain(text) for text in row] for row in rows(frame))
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *body])


_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {"±": r"$\pm$", "×": r"$\times$", "–": "--", "−": "$-$"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}


def latex(frame: pd.DataFrame) -> str:
    """Needs the booktabs package."""
    escape = str.maketrans(_LATEX)
    head, *body = (" & ".join(t.translate(escape) for t in row) + r" \\" for row in rows(frame))
    start = [rf"\begin{{tabular}}{{{'l' * frame.shape[1]}}}", r"\toprule", head, r"\midrule"]
    return "\n".join([*start, *body, r"\bottomrule", r"\end{tabular}", ""])
