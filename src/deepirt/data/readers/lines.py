"""Formats that give each student three, four or six lines."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.log import Report
from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.lists import Lists, place_in_lists
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows
from deepirt.data.readers.sources import Source, check_size
from deepirt.errors import DeepIRTError

# What the lines after a student's first one hold.
LAYOUTS = {
    "pykt": ("item", "skill", "correct", "time", "duration"),
    "akt": ("item", "skill", "correct"),
    "three-line": ("item", "correct"),
}


class Lines(NamedTuple):
    """The lines that hold something."""

    texts: list[str]
    numbers: list[int]  # in the file, from 1
    separator: str

    @staticmethod
    def of(text: str) -> "Lines":
        separator = max(",;\t", key=text[:100_000].count)
        texts = []
        numbers = []
        for number, line in enumerate(
            text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1
        ):
            line = line.replace('"', "").strip().rstrip(separator + " ")
            if line:
                texts.append(line)
                numbers.append(number)
        return Lines(texts, numbers, separator)


def recognise(head: str) -> str | None:
    """The layout that explains most of the first lines, if any explains a whole student."""
    lines = Lines.of(head)
    if _is_hmm_scalable(head):
        return "hmm-scalable"
    cells = [line.split(lines.separator) for line in lines.texts[:60]]
    if _is_matrix(cells):
        return None
    best = max(LAYOUTS, key=lambda name: _lines_explained(cells, name))
    if _lines_explained(cells, best):
        return best
    return "three-line" if len(cells) > 1 and lines.texts[0].isdigit() else None


def _is_hmm_scalable(head: str) -> bool:
    """Four tab-separated cells, of which the first is 1 or 2, and not all are results."""
    lines = head[:10_000].strip("\r\n ").splitlines()
    if not lines or not re.fullmatch(r"[12.](\t[^\t]*){3}", lines[0]):
        return False
    cells = "\t".join(lines).split("\t")
    return not all(values.is_result(cell) or values.is_gap(cell) for cell in cells)


def _is_matrix(cells: list[list[str]]) -> bool:
    """Rows of results under a header or a title, or in two columns, could pass for students."""
    if len(cells) < 3 or (cells[0][0].strip().isdecimal() and len(cells[0]) != len(cells[1])):
        return False  # a length or an index comes first
    rows = cells[2:]
    if len({len(line) for line in rows}) > 1 or len(rows[0]) < 2:
        return False
    if len(rows) == 1 and len(cells[0]) != len(rows[0]):
        return False  # one student, under their id
    return all(values.is_result(cell.strip()) for line in rows for cell in line[1:])


def _lines_explained(cells: list[list[str]], name: str) -> int:
    parts = LAYOUTS[name]
    period = len(parts) + 1
    explained = 0
    for at in range(0, len(cells) - len(parts), period):
        first = cells[at]
        rest = cells[at + 1 : at + period]
        opens = len(first) == 2 or (len(first) == 1 and name != "pykt")
        if name == "akt":
            opens = opens and (first[0].strip().isdecimal() or len(cells) >= 2 * period)
        lengths = {len(line) for line in rest if name != "pykt" or line != ["NA"]}
        results = [cell.strip() for cell in rest[parts.index("correct")]]
        if opens and len(lengths) == 1 and all(map(values.is_result, results)):
            explained += period
    return explained


class _Students:
    """The lines of a file, taken so many at a time."""

    def __init__(self, source: Source, name: str) -> None:
        self.source = str(source)
        self.name = name
        self.lines = Lines.of(source.decode(source.read()))
        self.period = len(LAYOUTS[name]) + 1
        self.heads = [self._head(at) for at in range(0, len(self.lines.texts), self.period)]
        left = len(self.lines.texts) % self.period
        if left:
            last = len(self.lines.texts) - 1
            raise self.fail(last, f"this student has {left} of {self.period} lines")

    def _head(self, line: int) -> list[str]:
        cells = self.lines.texts[line].split(self.lines.separator, 2)
        if len(cells) > 2:
            raise self.fail(line, f"a student's {self.period} lines should start here")
        return [cell.strip() for cell in cells]

    def line_of(self, student: int, part: str) -> int:
        return student * self.period + LAYOUTS[self.name].index(part) + 1

    def texts(self, part: str) -> list[str]:
        return self.lines.texts[self.line_of(0, part) :: self.period]

    def place(self, student: int) -> str:
        return f"line {self.lines.numbers[self.line_of(student, 'correct')]}"

    def fail(self, line: int, cause: str) -> DeepIRTError:
        is_last = line >= len(self.lines.texts) - self.period
        mend = "If the file was cut short, export it again or" if is_last else "Mend or"
        place = f"{self.source}, line {self.lines.numbers[line]}"
        return DeepIRTError(f"{place}: {cause}. {mend} remove that student.")


def line_rows(source: Source, name: str, options: Options) -> Rows:
    students = _Students(source, name)
    correct = Lists.of_text(students.texts("correct"), students.lines.separator)
    check_size(str(source), rows=correct.lengths.sum())
    columns: dict[str, Any] = {}
    for part in LAYOUTS[name]:
        lists = correct if part == "correct" else _lists(students, part, correct.lengths)
        if lists is not None:
            columns[part] = lists.column(part, str(source))
    report = Report(str(source), name)
    student = _ids(students, correct.lengths, report)
    columns["student"] = Coded(student.codes.repeat(correct.lengths), student.labels)
    rows = Rows(columns, report, place_in_lists(correct.lengths, students.place), options)
    if name == "pykt":
        rows.separator = "_"
        rows.milliseconds = {"time", "duration"}
    return rows


def _lists(students: _Students, part: str, lengths: ndarray) -> Lists | None:
    texts = students.texts(part)
    separator = students.lines.separator
    if students.name == "pykt" and "NA" in texts:  # a line that is missing
        if set(texts) == {"NA"} or part in ("time", "duration"):
            return None
        for student, text in enumerate(texts):
            if text == "NA":
                texts[student] = separator * (lengths[student] - 1)
    lists = Lists.of_text(texts, separator)
    differs = lists.lengths != lengths
    if differs.any():
        student = int(differs.argmax())
        raise students.fail(
            students.line_of(student, part),
            f"{lists.lengths[student]} values, but {lengths[student]} results on "
            f"{students.place(student)}",
        )
    return lists


def _ids(students: _Students, lengths: ndarray, report: Report) -> Coded:
    """A lone number on the first line is the length, unless most are not: then all are ids."""
    heads = students.heads
    is_length = np.array([values.number(head[-1]) for head in heads]) == lengths
    report.anonymous = all(len(head) == 1 for head in heads) and bool(is_length.mean() >= 0.5)
    if (report.anonymous or students.name == "pykt") and not is_length.all():
        student = int(is_length.argmin())
        cause = f"it announces {heads[student][-1]} answers, but {lengths[student]} follow"
        raise students.fail(student * students.period, cause)
    if report.anonymous:
        return Coded.numbered(len(heads))
    ids = [head[0] if students.name == "pykt" else head[-1] for head in heads]
    return Coded(np.arange(len(ids), dtype=np.int32), ids).map(str)
