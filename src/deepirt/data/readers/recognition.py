"""Finds out which format a file or a table has, and hands it to that format's reader."""

from collections.abc import Collection

from deepirt.data.readers import formats, json_files, lines, lists, matrix, tables
from deepirt.data.readers.columns import key, keys_of
from deepirt.data.readers.matrix.students import NAME_PARTS, STUDENT_NAMES
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows
from deepirt.data.readers.sources import Source
from deepirt.data.readers.tables import Table
from deepirt.data.readers.text_table import TextTable
from deepirt.errors import DeepIRTError

_LISTS = ("lists", "pykt-sequences")
FORMAT_NAMES = ["auto", *formats.FORMATS, *lines.LAYOUTS, *_LISTS, "matrix", "ednet"]
_KNOWN_NAMES = set().union(
    *(keys_of(format.columns) for format in formats.FORMATS.values()),
    keys_of(lists.PYKT),
    keys_of({"student": STUDENT_NAMES}),
    keys_of(NAME_PARTS),
)


def typed_table(source: Source, known: Collection[str], sheet: str | None = None) -> Table | None:
    """The table in a Parquet file, a workbook or JSON. None for other text."""
    start = source.head.lstrip(b"\xef\xbb\xbf \t\r\n")
    if not start:
        raise DeepIRTError(f"{source} is empty. Export the answers again.")
    if start.startswith(b"PAR1"):
        return tables.ParquetTable(source)
    if start.startswith(b"PK\x03\x04"):
        return tables.workbook(source, known, sheet and str(sheet))
    if b"\0" in start:
        raise DeepIRTError(f"{source} is in no format that can be read. Save it as CSV or .xlsx.")
    return json_files.json_table(source, known) if json_files.starts_json(start) else None


def file_rows(source: Source, options: Options) -> Rows:
    known = _KNOWN_NAMES | {key(name) for name in options.columns.values() if name}
    table = typed_table(source, known, options.sheet)
    if table is not None:
        return table_rows(table, options)
    table = TextTable.find(source, known)
    name = options.format
    if name == "auto" and len(known & set(map(key, table.names))) < 2:
        name = lines.recognise(source.text_head) or name
    if name in lines.LAYOUTS:
        return lines.line_rows(source, name, options)
    if name == "hmm-scalable":
        return formats.table_rows(TextTable(source, "\t", 0, formats.HMM_COLUMNS), name, options)
    return table_rows(table, options)


def table_rows(table: Table, options: Options) -> Rows:
    name = options.format
    if name == "auto":
        name = lists.recognise(table, options) or formats.recognise(table)
    if name in _LISTS:
        return lists.list_rows(table, name, options)
    if name == "matrix" or (options.format == "auto" and _may_be_matrix(table, name, options)):
        rows = matrix.matrix_rows(table, options)
        if rows is not None:
            return rows
        if name == "matrix":
            raise DeepIRTError(
                f"{table.source} has no columns of results, as data.format=matrix needs. For "
                "scores set data.pass_mark, and for words data.right."
            )
    if name not in formats.FORMATS:
        raise DeepIRTError(f"{table.source} is a table, not data.format={name}. Leave that out.")
    return formats.table_rows(table, name, options)


def _may_be_matrix(table: Table, name: str, options: Options) -> bool:
    return name == "table" and matrix.recognise(table, options)
