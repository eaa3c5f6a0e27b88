"""From a file, a folder or a DataFrame to a log.

`recognition` hands a source to the reader of its format, which gives `Rows`. `assembly` then takes
all rows through the same steps: clean, order, merge what is proven, and stop at what is doubtful.
"""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from deepirt.data.log import Log
from deepirt.data.readers import ednet, formats, items, recognition, tables
from deepirt.data.readers.assembly import to_log
from deepirt.data.readers.items import Items
from deepirt.data.readers.options import OPTIONS, Options, checked_options
from deepirt.data.readers.sources import Source
from deepirt.data.readers.text_table import TextTable
from deepirt.errors import DeepIRTError

__all__ = ["OPTIONS", "Answers", "Options", "read_log"]

Answers: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Log
_DAMAGED = (OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def read_log(source: Answers, **given: Any) -> Log:
    """Reads any supported format.

    Args:
        source: A file, a folder of EdNet's files, or a DataFrame. A log is returned as it is.
        given: Fields of `Options`, which are the `data.*` settings for files.
    """
    if isinstance(source, Log):
        return source
    options = checked_options(given, recognition.FORMAT_NAMES)
    item_tables = []
    if options.q_matrix:
        item_tables.append(_items(options.q_matrix, replace(options, item_vectors=())))
    if options.item_table:
        item_tables.append(_items(options.item_table, options))
    if isinstance(source, pd.DataFrame):
        log = _read_frame(source, options)
    else:
        path = _existing(source)
        with _reading(path):
            if path.is_dir():
                files = ednet.student_files(path)
                folders = [path, path.absolute().parent]
                item_tables = item_tables or _beside("questions.csv", folders, options)
                keys = item_tables[-1] if item_tables else Items()
                log = to_log(ednet.ednet_rows(files, keys, options))
            else:
                log = to_log(recognition.file_rows(Source(path), options))
                item_tables = _own_item_file(path, log, options) + item_tables
    for name in options.features:
        if name not in log.extras:
            log.reports[0].notes.append(f"There is no column for the feature {name!r}.")
    for table in item_tables:
        log = table.apply(log)
    return log


def _read_frame(frame: pd.DataFrame, options: Options) -> Log:
    """A frame that `Log.frame` made gives its log again."""
    was_log = _is_log(frame)
    if was_log:
        own = {part: part for part in ("fold", "group") if part in frame.columns}
        options = replace(options, columns=own | dict(options.columns))
    rows = recognition.table_rows(tables.frame_table(frame), options)
    rows.was_log = was_log
    rows.kept = frame.attrs.get("kept", "") if was_log else ""
    attrs = {name: frame.attrs[name] for name in Log.ATTRS if name in frame.attrs}
    attrs.pop("kept", None)
    if options.columns.get("time") not in (None, "time"):
        attrs.pop("own_clocks", None)
    return replace(to_log(rows), **attrs)


def _is_log(frame: pd.DataFrame) -> bool:
    if not frame.columns.is_unique or not {"student", "skills", "correct"} <= set(frame.columns):
        return False
    return len(frame) > 0 and isinstance(frame["skills"].iloc[0], tuple)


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
    except _DAMAGED as error:
        cause = str(getattr(error, "strerror", None) or error).splitlines()[0][:120]
        raise DeepIRTError(
            f"Cannot read {path}: {cause}. If it is damaged or cut short, export it again."
        ) from error


def _items(name: Any, options: Options) -> Items:
    source = Source(_existing(name))
    with _reading(source.path):
        if source.path.suffix == ".npz":
            return items.sparse_items(source.path)
        table = recognition.typed_table(source, items.ITEM_NAMES)
        if table is None:
            table = TextTable.find(source, items.ITEM_NAMES)
        return items.table_items(table, options.skill_separator, options.item_vectors)


def _own_item_file(path: Path, log: Log, options: Options) -> list[Items]:
    """The file of skills that the log's format keeps beside it, unless the user gives their own."""
    format = formats.FORMATS.get(log.reports[0].format)
    if format is None or not format.item_file or options.q_matrix:
        return []
    return _beside(format.item_file, [path.parent], options)


def _beside(name: str, folders: list[Path], options: Options) -> list[Items]:
    for folder in folders:
        for path in folder / name, folder / "contents" / name:
            if path.is_file():
                return [_items(path, options)]
    return []
