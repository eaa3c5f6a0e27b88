"""Formats that hold a student's answers as lists: three, four or six lines each, or pyKT's rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from deepirt.data.log import Report, offsets_of
from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import choose
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows
from deepirt.data.readers.sources import Source, check_size
from deepirt.data.readers.tables import Table
from deepirt.data.readers.text_table import split_lines
from deepirt.errors import DeepIRTError

# What the lines after a student's first one hold.
LAYOUTS = {
    "pykt": ("item", "skill", "correct", "time", "duration"),
    "akt": ("item", "skill", "correct"),
    "three-line": ("item", "correct"),
}


class Lists(NamedTuple):
    cells: Any
    lengths: ndarray

    @staticmethod
    def of(lines: Any, separator: str, coded: bool = True) -> "Lists":
        """Times are mostly distinct, so they are better not `coded`."""
        lists = pc.split_pattern(pa.array(lines, pa.large_string()), separator)
        cells = Coded.of_arrow(lists.flatten(), "") if coded else lists.flatten()
        return Lists(cells, lists.value_lengths().to_numpy())


def _records(text: str) -> tuple[list[int], list[str], str]:
    """The lines that hold something, their numbers, and their separator."""
    separator = max(",;\t", key=text[:100_000].count)
    lines = [line.replace('"', "").strip().rstrip(separator + " ") for line in split_lines(text)]
    return [n for n, line in enumerate(lines, 1) if line], list(filter(None, lines)), separator


def recognise_lines(head: str) -> str | None:
    """The layout that explains most of the first lines, if any explains a whole student."""
    _, lines, separator = _records(head)
    cells = [line.split(separator) for line in lines[:60]]

    def explained(name: str) -> int:
        parts, count = LAYOUTS[name], 0
        for at in range(0, len(cells) - len(parts), len(parts) + 1):
            first, *rest = cells[at : at + len(parts) + 1]
            judged = [values.result(c.strip(), Options()) for c in rest[parts.index("correct")]]
            lengths = {len(line) for line in rest if name != "pykt" or line != ["NA"]}
            opens = len(first) == 2 or (len(first) == 1 and name == "three-line")
            count += (len(parts) + 1) * (opens and len(lengths) == 1 and max(judged) <= 1)
        return count

    best = max(LAYOUTS, key=explained)
    if explained(best):
        return best
    return "three-line" if len(cells) > 1 and lines[0].isdigit() else None


def line_rows(source: Source, name: str, options: Options) -> Rows:
    numbers, lines, separator = _records(source.decode(source.read()))
    parts, period = LAYOUTS[name], len(LAYOUTS[name]) + 1

    def fail(line: int, cause: str) -> DeepIRTError:
        last = line >= len(lines) - period
        mend = "If the file was cut short, export it again or" if last else "Mend or"
        return DeepIRTError(f"{source}, line {numbers[line]}: {cause}. {mend} remove that student.")

    heads = [[cell.strip() for cell in line.split(separator, 2)] for line in lines[::period]]
    for record, head in enumerate(heads):
        if len(head) > 2:
            raise fail(record * period, f"a student's {period} lines should start here")
    if len(lines) % period:
        raise fail(len(lines) - 1, f"this student has {len(lines) % period} of {period} lines")
    correct = Lists.of(lines[parts.index("correct") + 1 :: period], separator)
    lengths, columns = correct.lengths, dict[str, Any]()
    check_size(str(source), rows=lengths.sum())
    for at, part in enumerate(parts, 1):
        own = lines[at::period]
        if name == "pykt" and part != "correct" and "NA" in own:
            if set(own) == {"NA"} or part in ("time", "duration"):
                continue
            own = [
                separator * (n - 1) if t == "NA" else t for t, n in zip(own, lengths, strict=True)
            ]
        lists = correct if part == "correct" else Lists.of(own, separator, part != "time")
        if (differs := lists.lengths != lengths).any():
            n = int(differs.argmax())
            raise fail(
                n * period + at,
                f"{lists.lengths[n]} values, but {lengths[n]} results on line "
                f"{numbers[n * period + parts.index('correct') + 1]}",
            )
        columns[part] = lists.cells

    # A lone number is the length, unless most are not: then they are all ids.
    stated = np.array([values.number(head[-1]) for head in heads]) == lengths
    anonymous = all(len(head) == 1 for head in heads) and stated.mean() >= 0.5
    if (anonymous or name == "pykt") and not stated.all():
        n = int(stated.argmin())
        raise fail(n * period, f"it announces {heads[n][-1]} answers, but {lengths[n]} follow")
    ids = [head[0 if name == "pykt" else -1] for head in heads]
    ids = [str(n) for n in range(1, len(heads) + 1)] if anonymous else ids
    columns["student"] = Coded(np.arange(len(ids), dtype=np.int32).repeat(lengths), ids).map(str)
    line_of = numbers[parts.index("correct") + 1 :: period]
    report = Report(str(source), name, anonymous=anonymous)
    return _rows(columns, report, _place(lengths, lambda n: f"line {line_of[n]}"), options)


def sequence_rows(table: Table, options: Options) -> Rows:
    """pyKT's *_sequences.csv."""
    names = {"student": "uid", "item": "questions", "skill": "concepts", "correct": "responses"}
    names |= {"time": "timestamps", "duration": "usetimes"}
    names |= {"selected": "selectmasks", "repeat": "isrepeat"}
    chosen = choose(table.names, {p: [n] for p, n in names.items()}, options.columns, table.source)
    if not chosen.keys() >= {"student", "correct", "selected"}:
        raise DeepIRTError(f"{table.source} lacks uid, responses or selectmasks. Set data.format.")
    loaded = table.load(chosen.values(), ())
    student = loaded[chosen["student"]]
    lists = {
        p: Lists.of(loaded[at].arrow(), ",", p != "time")
        for p, at in chosen.items()
        if p != "student"
    }
    lengths = lists["correct"].lengths
    for part, found in lists.items():
        if (differs := found.lengths != lengths).any():
            row = int(differs.argmax())
            raise DeepIRTError(
                f"{table.source}, {table.place(row)}, column {table.names[chosen[part]]!r}: "
                f"{found.lengths[row]} values, but {lengths[row]} responses. Mend that line."
            )
    columns: dict[str, Any] = {part: found.cells for part, found in lists.items()}
    columns["student"] = Coded(student.codes.repeat(lengths), student.labels)
    if repeat := columns.pop("repeat", None):
        columns["order"] = pa.array(np.cumsum(repeat.where(lambda text: text != "1")))
    report = Report(table.source, "pykt-sequences")
    report.columns = {part: table.names[at] for part, at in chosen.items()}
    rows = _rows(columns, report, _place(lengths, table.place), options)
    rows.order_is_answer = repeat is not None
    rows.drop(rows.columns["correct"].where(lambda text: text == "-1"), "padding")
    rows.drop(
        rows.columns.pop("selected").where(lambda t: t == "-1"), "history from another window"
    )
    return rows


def _place(
    lengths: Sequence[int] | ndarray, of_record: Callable[[int], str]
) -> Callable[[int], str]:
    def place(row: int) -> str:
        offsets = offsets_of(lengths)
        record = int(np.searchsorted(offsets, row, side="right")) - 1
        return f"{of_record(record)}, answer {row - offsets[record] + 1}"

    return place


def _rows(
    columns: dict[str, Any], report: Report, place: Callable[[int], str], options: Options
) -> Rows:
    pykt = report.format.startswith("pykt")
    if "duration" in columns:  # pyKT keeps milliseconds
        columns["duration"] = columns["duration"].values(lambda t: values.number(t) / 1000, "f4")
    return Rows(columns, report, place, options, separator="_" if pykt else "~~")
