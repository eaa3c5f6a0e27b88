"""Tables with a row for each student, whose cells hold lists: pyKT's, and those from JSON."""

import ast
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from deepirt.data.log import offsets_of
from deepirt.data.readers import values
from deepirt.data.readers.coded import JOIN, SEQUENCES, Coded, cell_text, is_list
from deepirt.data.readers.columns import USUAL, Names, choose, feature_places, key
from deepirt.data.readers.formats import check_needed
from deepirt.data.readers.groups import group_ids, is_repeat
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows, is_plain, table_report
from deepirt.data.readers.sources import check_size
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError

PYKT: Names = {
    "student": ("uid",),
    "item": ("questions",),
    "skill": ("concepts",),
    "correct": ("responses",),
    "time": ("timestamps",),
    "duration": ("usetimes",),
    "fold": ("fold",),
    "selected": ("selectmasks",),
    "repeat": ("isrepeat",),
    "answer": ("qidxs",),
}
_OF_THE_STUDENT = ("student", "fold", "group")
_SEPARATORS = ",;| "


def _plural(tiers: Any) -> list[str]:
    return [f"({tier.replace(' ', '|')})(e?s|seq|sequence|list)?" for tier in tiers]


PLURALS: Names = {part: _plural(tiers) for part, tiers in USUAL.items()} | {
    "student": (*USUAL["student"], "id"),
    "correct": (*_plural(USUAL["correct"]), "answers"),
}


class Lists(NamedTuple):
    members: Any  # an Arrow array of all lists, end to end
    lengths: ndarray

    @staticmethod
    def of_text(cells: Any, separator: str) -> "Lists":
        return Lists.of_arrow(pc.split_pattern(pa.array(cells, pa.large_string()), separator))

    @staticmethod
    def of_arrow(lists: Any) -> "Lists":
        lengths = pc.list_value_length(lists).fill_null(0)
        return Lists(pc.list_flatten(lists), lengths.to_numpy())

    def column(self, part: str, source: str) -> Any:
        """The members, as `Rows` takes that part."""
        return self.members if is_plain(part) else Coded.of_arrow(self.members, source)


def place_in_lists(lengths: ndarray, place_of_list: Callable[[int], str]) -> Callable[[int], str]:
    def place(row: int) -> str:
        offsets = offsets_of(lengths)
        number = int(np.searchsorted(offsets, row, side="right")) - 1
        return f"{place_of_list(number)}, answer {row - offsets[number] + 1}"

    return place


def recognise(table: Table, options: Options) -> str | None:
    keys = set(map(key, table.names))
    is_pykt = {"uid", "responses"} <= keys and bool(keys & {"concepts", "questions"})
    if is_pykt and keys & {"fold", "selectmasks", "isrepeat"}:
        return "pykt-sequences"
    chosen = choose(table.names, PLURALS, options.columns, table.source, take_first=True)
    results = table.sample(chosen["correct"]) if "correct" in chosen else []
    if not any(_is_list_of_results(cell, options) for cell in results):
        return None
    return "pykt-sequences" if is_pykt else "lists"


def _is_list_of_results(cell: str, options: Options) -> bool:
    if JOIN in cell or re.fullmatch(r"\[.+\]|\(.+,.*\)", cell, re.DOTALL):
        return True
    members = re.split(r"\s*[,;| ]\s*", cell.rstrip(","))
    has_decimal_comma = re.fullmatch(r"\d+,(0+|[2-9]|\d\d+)", cell)
    if len(members) < 2 or has_decimal_comma:
        return False
    if all(values.is_result(member) or member == "-1" for member in members):
        return True
    if len(members) == 2:  # such as "partly right"
        return False
    if options.right is not None:
        return any(values.result(member, options) == values.RIGHT for member in members)
    return not np.isnan([values.number(member) for member in members]).any()


def list_rows(table: Table, name: str, options: Options) -> Rows:
    is_pykt = name == "pykt-sequences"
    chosen = choose(table.names, PYKT if is_pykt else PLURALS, options.columns, table.source)
    check_needed(table, chosen, student=False)
    chosen |= feature_places(table.names, options.features, chosen)
    single = {at for part, at in chosen.items() if part in _OF_THE_STUDENT}
    loaded = table.load(single, set(chosen.values()) - single)
    separator = _separator(table.sample(chosen["correct"]))
    lists = {
        part: _split(loaded[at], separator, table.source)
        for part, at in chosen.items()
        if at not in single
    }
    lengths = lists["correct"].lengths
    check_size(table.source, rows=lengths.sum())
    source_rows = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    columns = {part: loaded[at].at(source_rows) for part, at in chosen.items() if at in single}
    report = table_report(table, name, chosen)
    for part, found in lists.items():
        if np.array_equal(found.lengths, lengths):
            columns[part] = found.column(part, table.source)
        elif (found.lengths == 1).all() and part != "item":  # one value for the whole list
            columns[part] = Coded.of_arrow(found.members, table.source).at(source_rows)
        else:
            row = int((found.lengths != lengths).argmax())
            raise DeepIRTError(
                f"{table.source}, {table.place(row)}, column {report.columns[part]!r}: "
                f"{found.lengths[row]} values, but {lengths[row]} results. Mend that line."
            )
    if "student" not in columns:
        columns["student"] = Coded.numbered(len(lengths)).at(source_rows)
        report.anonymous = True
    place = place_in_lists(lengths, table.place)
    rows = Rows(columns, report, place, options, source_rows=source_rows)
    rows.ties_in_order = "time" in lists and not np.array_equal(lists["time"].lengths, lengths)
    if is_pykt:
        _undo_windows(rows)
    return rows


def _separator(results: list[str]) -> str:
    text = "".join(results)
    return next((separator for separator in _SEPARATORS if separator in text), ",")


def _split(column: Any, separator: str, source: str) -> Lists:
    if not isinstance(column, Coded):
        if is_list(column.type):
            return Lists.of_arrow(column)
        column = Coded.of_arrow(column, source)
    if any(label[:1] + label[-1:] in ("[]", "()") for label in column.labels[:100]):
        return _printed(column)
    return Lists.of_text(column.map(lambda cell: cell.rstrip(separator)).arrow(), separator)


def _printed(column: Coded) -> Lists:
    """Lists as Python, NumPy or JSON print them."""
    lists = [_printed_members(cell) for cell in column.cells()]
    members = pd.Series([member for found in lists for member in found], dtype=object)
    return Lists(Coded.of_series(members).arrow(), np.array(list(map(len, lists)), np.int64))


def _printed_members(cell: str) -> list[str]:
    inside = cell[1:-1]
    if re.search(r"""['"\[(]""", inside):
        with_commas = re.sub(r"""(['"])\s+(?=['"])""", r"\1,", cell)  # NumPy prints none
        try:
            members = ast.literal_eval(with_commas)
        except (ValueError, SyntaxError):
            members = None
        if isinstance(members, SEQUENCES):
            return list(map(cell_text, members))
    return re.findall(r"[^\s,]+", inside.replace('"', "").replace("'", ""))


def _undo_windows(rows: Rows) -> None:
    """pyKT gives an answer a place for each skill, cuts students into windows, and pads these."""
    columns = rows.columns
    rows.separator = "_"
    rows.milliseconds |= {"time", "duration"}
    rows.drop(columns["correct"].where(lambda text: values.number(text) == -1), "padding")
    if "answer" in columns:
        # Question files number their answers, and show a first answer only as others' history.
        parts = [part for part in ("student", "answer", "skill") if part in columns]
        again = is_repeat(group_ids(*(columns[part].codes for part in parts)))
        rows.drop(again, "history from another window")
        columns["order"] = columns["answer"]
    else:
        if "selected" in columns:
            history = columns["selected"].where(lambda text: values.number(text) == -1)
            rows.drop(history, "history from another window")
        if "repeat" in columns:
            new_answer = columns["repeat"].where(lambda text: values.number(text) != 1)
            columns["order"] = pa.array(np.cumsum(new_answer))
    if "fold" in columns:
        columns["fold"] = columns["fold"].map(lambda text: cell_text(values.number(text)) or text)
    rows.order_is_answer = "answer" in columns or "repeat" in columns
    for part in "selected", "repeat", "answer":
        columns.pop(part, None)
