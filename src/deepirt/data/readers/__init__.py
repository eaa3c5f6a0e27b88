"""From a file, a folder or a DataFrame to a log."""

import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from deepirt.data.log import Log
from deepirt.data.readers import ednet, formats, items, sequences, tables
from deepirt.data.readers.columns import USUAL, key
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows
from deepirt.data.readers.sources import Source
from deepirt.data.readers.text_table import TextTable, split_lines
from deepirt.errors import DeepIRTError, check_choice, check_number

FORMAT_NAMES = ["auto", *formats.FORMATS, *sequences.LAYOUTS, "pykt-sequences", "ednet"]
OPTIONS = [option.name for option in fields(Options)]
Answers: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Log


def read_log(source: Answers, **given: Any) -> Log:
    """Reads any supported format; `given` holds the fields of `Options`."""
    if isinstance(source, Log):
        return source
    options = _options(given)
    listed = []
    if options.q_matrix:
        listed.append(_items(options.q_matrix, replace(options, item_vectors=())))
    if options.item_table:
        listed.append(_items(options.item_table, options))
    if isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name and name not in source.columns]
        table = tables.FrameTable("the DataFrame", source.reset_index(named) if named else source)
        log = _table_rows(table, options).log()
        kept = {name: source.attrs[name] for name in Log.ATTRS if name in source.attrs}
        log = replace(log, **kept)
    else:
        path = _existing(source)
        with _reading(path):
            if path.is_dir():
                files = ednet.student_files(path)
                listed = listed or _beside(options, "questions.csv", path, path.absolute().parent)
                rows = ednet.ednet_rows(files, listed[-1] if listed else items.Items(), options)
            else:
                rows = _file_rows(Source(path), options)
                format = formats.FORMATS.get(rows.report.format)
                if format and format.item_file and not options.q_matrix:
                    listed = _beside(options, format.item_file, path.parent) + listed
            log = rows.log()
    for name in options.features:
        if name not in log.extras:
            log.reports[0].notes.append(f"There is no column for the feature {name!r}.")
    for about in listed:
        log = about.apply(log)
    return log


def _options(given: dict[str, Any]) -> Options:
    for name in given:
        check_choice("A reading option", name, OPTIONS)
    options = Options(**{name: value for name, value in given.items() if value is not None})
    check_choice("data.format", options.format, FORMAT_NAMES)
    check_choice("data.day_first", options.day_first or False, [True, False])
    check_number("data.pass_mark", options.pass_mark or 0)
    columns = {"skill" if part == "skills" else part: v for part, v in options.columns.items()}
    for part in columns:
        check_choice("A key of data.columns", part, USUAL)
    return replace(
        options,
        columns=columns,
        features=_names(options.features),
        item_vectors=_names(options.item_vectors),
    )


def _names(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _existing(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise DeepIRTError(f"Answers come as a path or a DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        raise DeepIRTError(f"{path} does not exist. Check the path; it starts from {Path.cwd()}.")
    return path


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        UnicodeError,
        zlib.error,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as e:
        cause = str(getattr(e, "strerror", None) or e).splitlines()[0][:120]
        raise DeepIRTError(
            f"Cannot read {path}: {cause}. If it is damaged or cut short, export it again."
        ) from e


def _typed_table(source: Source, known: Collection[str], options: Options) -> tables.Table | None:
    start = source.head.lstrip(b"\xef\xbb\xbf \t\r\n")
    if not start:
        raise DeepIRTError(f"{source} is empty. Export the answers again.")
    if start.startswith(b"PAR1"):
        return tables.ParquetTable(source)
    if start.startswith(b"PK\x03\x04"):
        return tables.workbook(source, known, options.sheet and str(options.sheet))
    if b"\0" in start or re.match(rb"\[\s*\{", start):
        raise DeepIRTError(f"{source} is in no format that can be read. Save it as CSV or .xlsx.")
    return tables.json_lines(source) if start.startswith(b"{") else None


def _file_rows(source: Source, options: Options) -> Rows:
    known = formats.KNOWN_NAMES | {key(name) for name in options.columns.values() if name}
    if table := _typed_table(source, known, options):
        return _table_rows(table, options)
    head = source.decode(source.head)
    lines, name = split_lines(head), options.format
    text = TextTable.find(source, lines, known)
    if name == "auto" and tables.header_score(text.names, known)[0] < 2:
        first = next(line for line in [*lines, "?"] if line.strip())
        is_hmm = re.fullmatch(r"[12.](\t[^\t]*){3}", first)
        name = "hmm-scalable" if is_hmm else sequences.recognise_lines(head) or name
    if name in sequences.LAYOUTS:
        return sequences.line_rows(source, name, options)
    if name == "hmm-scalable":
        text = TextTable(source, "\t", 0, formats.HMM_COLUMNS)
    return _table_rows(text, replace(options, format=name))


def _table_rows(table: tables.Table, options: Options) -> Rows:
    name = formats.recognise(table) if options.format == "auto" else options.format
    if name == "pykt-sequences":
        return sequences.sequence_rows(table, options)
    if name not in formats.FORMATS:
        raise DeepIRTError(f"{table.source} is a table, not data.format={name}. Leave that out.")
    return formats.table_rows(table, name, options)


def _items(name: Any, options: Options) -> items.Items:
    source = Source(_existing(name))
    with _reading(source.path):
        if source.path.suffix == ".npz":
            return items.matrix_items(source.path)
        table = _typed_table(source, items.ITEM_NAMES, Options()) or TextTable.find(
            source, split_lines(source.decode(source.head)), items.ITEM_NAMES
        )
        return items.table_items(table, options.skill_separator, options.item_vectors)


def _beside(options: Options, name: str, *folders: Path) -> list[items.Items]:
    places = (folder / inner / name for folder in folders for inner in ("", "contents"))
    return [_items(path, options) for path in places if path.is_file()][:1]
