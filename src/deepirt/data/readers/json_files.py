"""JSON and JSON Lines as tables. A student's nested answers become lists of equal length."""

import io
import json
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deepirt.data.readers import xapi
from deepirt.data.readers.columns import USUAL, key, keys_of
from deepirt.data.readers.sources import Source
from deepirt.data.readers.tables import ArrowTable, FrameTable, Table, grid_table
from deepirt.errors import DeepIRTError

_STUDENT = keys_of({"student": USUAL["student"]})
_RESULT = keys_of({"correct": USUAL["correct"]})
_ANSWERS = {"responses", "answers", "results", "scores", "sequence", "interactions"}
_SPACE = re.compile(r"\s*")
_BLOCK = 16 << 20  # bytes that Arrow parses at a time
_EXACT = 2**53  # floats hold whole numbers up to here


class Value(NamedTuple):
    start: int  # in the text
    value: Any


def starts_json(start: bytes) -> bool:
    return start.startswith(b"{") or bool(re.match(rb"\[\s*(\{|\[|\]\s*$|[01]\s*,)", start))


def json_table(source: Source, known: Collection[str]) -> Table:
    table = _flat_lines(source)
    if table is not None:
        return table
    text = source.decode(source.read())
    values = _values(text, str(source))
    first = list(islice(values, 2))
    if len(first) == 1:
        return _document_table(first[0].value, str(source), known)
    if _are_rows([value for _, value in first]):
        rows = [value for _, value in chain(first, values)]
        return grid_table(str(source), pd.DataFrame(rows, dtype=object), known)
    records = []
    starts = []
    for start, value in chain(first, values):
        for record in _unwrapped(value) or [value]:
            records.append(_flat(record))
            starts.append(start)

    def place(row: int) -> str:
        line = text.count("\n", 0, starts[row]) + 1
        return f"line {line}"

    return FrameTable(str(source), pd.DataFrame(records, dtype=object), place)


def _flat_lines(source: Source) -> ArrowTable | None:
    """The quick way, for lines of plain records whose fields each keep one type."""
    from pyarrow import json as arrow_json

    try:
        lines = [line for line in source.head.splitlines()[:100] if line.strip()]
        records = [json.loads(line) for line in lines]
    except ValueError:
        return None
    if len(records) < 2 or not all(map(_is_plain, records)):
        return None
    # Left to itself, Arrow would turn an id that looks like a date into one.
    texts = {name for record in records for name, cell in record.items() if isinstance(cell, str)}
    parsing = arrow_json.ParseOptions(pa.schema([(name, pa.string()) for name in sorted(texts)]))
    try:
        with source.open() as stream:
            table = arrow_json.read_json(stream, arrow_json.ReadOptions(block_size=_BLOCK), parsing)
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    table = table.select(list(dict.fromkeys([*records[0], *table.column_names])))
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    if any(map(_is_rounded, table.columns)):
        return None

    def place(row: int) -> str:
        numbers = (n for n, line in enumerate(io.BytesIO(source.read()), 1) if line.strip())
        return f"line {next(islice(numbers, row, None))}"

    return ArrowTable(str(source), table, place)


def _is_plain(record: Any) -> bool:
    if not isinstance(record, dict) or xapi.is_statement(record) or _unwrapped(record):
        return False
    return not any(_answer_lists(record, name) for name in record)


def _is_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads a whole number past 63 bits, such as a hashed id, as a float."""
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= _EXACT


def _values(text: str, source: str) -> Iterator[Value]:
    """The JSON values that follow one another in the text."""
    decoder = json.JSONDecoder()
    at = _skip_space(text, 0)
    while at < len(text):
        try:
            value, end = decoder.raw_decode(text, at)
        except (json.JSONDecodeError, RecursionError) as error:
            last = min(getattr(error, "pos", at), len(text.rstrip()))
            line = text.count("\n", 0, last) + 1
            raise DeepIRTError(
                f"{source}, line {line}: not a whole JSON value. Mend or remove that line; if it "
                "is the last, the file was cut short."
            ) from None
        yield Value(at, value)
        at = _skip_space(text, end)


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _document_table(document: Any, source: str, known: Collection[str]) -> Table:
    """One JSON value that holds the whole log."""
    if isinstance(document, dict):
        if {"columns", "data"} <= document.keys():  # pandas' "split"
            rows = [document["columns"], *document["data"]]
            return grid_table(source, pd.DataFrame(rows, dtype=object), known)
        if _is_by_column(document):
            columns = {name: pd.Series(cells, dtype=object) for name, cells in document.items()}
            return FrameTable(source, pd.DataFrame(columns))
        records = _unwrapped(document) or _by_student(document, known) or [document]
    elif _are_pairs(document):
        records = [document]
    elif _are_rows(document):
        return grid_table(source, pd.DataFrame(document, dtype=object), known)
    else:
        records = document
    if not records:
        raise DeepIRTError(f"{source} is empty. Export the answers again.")
    frame = pd.DataFrame(list(map(_flat, records)), dtype=object)
    return FrameTable(source, frame, lambda row: f"record {row + 1}")


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def _are_rows(value: list[Any]) -> bool:
    if not value or not all(isinstance(row, list) for row in value):
        return False
    return any(value) and not any(_is_nested(cell) for cell in next(filter(None, value)))


def _are_pairs(value: Any) -> bool:
    """As in [[item, result], [item, result]]."""
    return isinstance(value, list) and _are_rows(value) and all(len(pair) == 2 for pair in value)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(x, dict) for x in value)


def _is_by_column(document: dict[str, Any]) -> bool:
    students = [cells for name, cells in document.items() if key(name) in _STUDENT]
    return bool(students) and all(map(_is_nested, document.values())) and _is_flat(students[0])


def _is_flat(cells: Any) -> bool:
    return not any(map(_is_nested, cells.values() if isinstance(cells, dict) else cells))


def _unwrapped(value: Any) -> list[Any] | None:
    """The records in a wrapper such as {"statements": [...], "more": ""}."""
    if not isinstance(value, dict) or list not in map(type, value.values()):
        return None
    if xapi.is_statement(value) or any(key(name) in _STUDENT for name in value):
        return None
    lists = [inner for inner in value.values() if _are_records(inner)]
    if len(lists) != 1:
        return None
    first = lists[0][0]
    names_student = xapi.is_statement(first) or any(key(name) in _STUDENT for name in _flat(first))
    return lists[0] if names_student else None


def _by_student(document: dict[str, Any], known: Collection[str]) -> list[Any] | None:
    """The records of a mapping from each student to their answers."""
    if not all(map(_is_nested, document.values())) or any(key(name) in known for name in document):
        return None
    if xapi.is_statement(document):
        return None
    records = []
    for student, answers in document.items():
        has_fields = isinstance(answers, dict) and not _is_flat(answers)
        records.append({"student": student} | (answers if has_fields else {"answers": answers}))
    return records


def _flat(record: Any) -> dict[str, Any]:
    """A record as cells: values, or lists with a value for each answer."""
    if not isinstance(record, dict):
        record = {"answers": record}
    if xapi.is_statement(record):
        return xapi.cells(record)
    if {list, dict}.isdisjoint(map(type, record.values())):
        return record
    cells: dict[str, Any] = {}
    for name, value in record.items():
        lists = _answer_lists(record, name) if _is_nested(value) else None
        if lists:
            cells |= lists
        elif isinstance(value, dict):
            cells |= {f"{name}.{inner}": cell for inner, cell in _flat(value).items()}
        elif value != []:
            cells[name] = value
    return cells


def _answer_lists(record: dict[str, Any], name: str) -> dict[str, list[Any]] | None:
    """A field that holds a student's answers, as a list for each of their parts."""
    value = record[name]
    if not _is_nested(value) or any(key(other) in _RESULT for other in record if other != name):
        return None
    if _are_records(value):
        answers = list(map(_flat, value))
        names = dict.fromkeys(chain.from_iterable(answers))
        if not any(key(inner) in _RESULT for inner in names):
            return None
        return {inner: [answer.get(inner) for answer in answers] for inner in names}
    if key(name) not in _ANSWERS:
        return None
    if isinstance(value, dict) and _is_flat(value):
        return {"item": list(value), "correct": list(value.values())}
    if _are_pairs(value):
        return {"item": [pair[0] for pair in value], "correct": [pair[1] for pair in value]}
    return None
