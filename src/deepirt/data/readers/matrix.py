"""Response matrices and gradebooks: a row for each student, and a column for each item."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.log import Report
from deepirt.data.readers import matrix_items, times, values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import USUAL, Names, choose, feature_places, is_unnamed, key
from deepirt.data.readers.matrix_items import OUT_OF, ItemColumn
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows, table_report
from deepirt.data.readers.sources import check_size
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError

# From the surest id to the least sure.
STUDENT_NAMES = (
    "studentid userid uid learnerid pupilid anonstudentid subjectid personid",
    "username",
    "email emailaddress",
    "id",
    "student user learner pupil person participant respondent examinee candidate",
    "idnumber studentnumber",
    "name fullname studentname yourname",
)
NAME_PARTS: Names = {
    "first": ("firstname givenname forename",),
    "last": ("lastname surname familyname",),
}
COLUMNS: Names = {
    "order": ("attempt",),
    "time": ("startedon started", "submitted", *USUAL["time"]),
}
_SUMMARY = re.compile(
    r"(overall|group|class|item)?(average|mean|median|total|sum)s?(score|correct)?"
    r"|(percent|proportion)?correct|pvalue|difficulty"
)
_MOST_POINTS = re.compile(r"pointspossible|outof|maximum|max(imum)?(points|marks?|score)")
_UNGRADED = {"--", "requires grading", "not yet graded", "needs grading", "ex"}
_LABEL_COLUMNS = 3  # a summary row has its label in one of the first columns


class Sheet(NamedTuple):
    source: str
    names: list[str]
    columns: dict[int, Coded]
    students: ndarray  # marks the rows that are a student's
    summaries: ndarray  # marks totals, averages and the like
    points_row: int | None  # the one that gives each item's points

    def cells(self, at: int) -> list[str]:
        """The distinct cells of a column, in students' rows."""
        return self.columns[at].at(self.students).used().labels

    def is_filled(self, at: int) -> bool:
        return "" not in self.cells(at)

    def distinct_share(self, at: int) -> float:
        return len(self.cells(at)) / max(int(self.students.sum()), 1)


def recognise(table: Table, options: Options) -> bool:
    """Whether the table may be a matrix, by its header and first rows."""
    if any(options.columns.get(part) for part in ("item", "skill", "correct")):
        return False
    if matrix_items.of_quiz_export(table.names):
        return True
    chosen = choose(table.names, USUAL, options.columns, table.source, take_first=True)
    if "item" in chosen or "skill" in chosen:
        return False
    if "correct" in chosen:  # a result, unless it is a total
        results = [cell for cell in table.sample(chosen["correct"]) if not values.is_gap(cell)]
        if all(map(values.is_result, results)):
            return False
    samples = {at: table.sample(at) for at in range(len(table.names))}
    scored = [at for at, cells in samples.items() if any(map(_may_be_score, cells))]
    return len(scored) > 1 or options.right is not None


def _may_be_score(cell: str) -> bool:
    return bool(re.match(r"-?\d", cell)) or values.is_result(cell)


def matrix_rows(table: Table, options: Options) -> Rows | None:
    """None if, seen whole, the table is no matrix."""
    sheet = _sheet(table)
    chosen = choose(table.names, COLUMNS, options.columns, table.source, take_first=True)
    chosen |= feature_places(table.names, options.features, chosen)
    stated = matrix_items.of_quiz_export(table.names) or matrix_items.with_stated_points(
        table.names
    )
    id_columns = _id_columns(sheet, chosen, stated, options)
    items = _items(sheet, {*chosen.values(), *id_columns}, stated, options)
    if not items or (not stated and not _is_a_row_each(sheet, id_columns, items, chosen, options)):
        return None
    height = len(sheet.students)
    check_size(table.source, rows=height * len(items))
    source_rows = np.arange(height, dtype=np.int32).repeat(len(items))
    item = np.tile(np.arange(len(items), dtype=np.int32), height)
    per_row = {part: sheet.columns[at] for part, at in chosen.items()}
    per_row["student"] = _students(sheet, id_columns)
    columns = {part: column.at(source_rows) for part, column in per_row.items()}
    columns["item"] = Coded(item, _distinct([column.item for column in items]))
    columns["correct"] = _results(table, sheet, items, options)

    def place(row: int) -> str:
        return f"{table.place(source_rows[row])}, item {items[item[row]].item[:40]!r}"

    report = _report(table, chosen, id_columns, items)
    rows = Rows(columns, report, place, options, ties_in_order=True, source_rows=source_rows)
    # Where each student has one row, times order nothing.
    one_row_each = not id_columns or sheet.distinct_share(id_columns[-1]) == 1
    rows.time_is_spare = one_row_each or "order" in chosen
    rows.time_leads = True
    rows.drop(sheet.summaries[source_rows], "in a row of totals or averages")
    return rows


def _report(
    table: Table, chosen: Mapping[str, int], id_columns: list[int], items: list[ItemColumn]
) -> Report:
    report = table_report(table, "matrix", chosen)
    used = {table.names[at] for at in id_columns}
    for column in items:
        used |= {table.names[column.at], column.item}
        if column.response is not None:
            used.add(f"{column.item} [Feedback]")
    report.unused = [name for name in report.unused if name not in used]
    if id_columns:
        report.columns["student"] = " and ".join(table.names[at] for at in id_columns)
    report.anonymous = not id_columns
    return report


def _sheet(table: Table) -> Sheet:
    columns = table.load(range(len(table.names)), ())
    ordered = [columns[at] for at in range(len(columns))]
    points = _labelled(ordered, _MOST_POINTS)
    leading = range(min(len(columns), _LABEL_COLUMNS))
    header_again = np.all([columns[at].where(table.names[at].__eq__) for at in leading], axis=0)
    header_again &= any(_is_words(table.names[at]) for at in leading)
    summaries = _labelled(ordered, _SUMMARY) | points | header_again
    filled = np.zeros(len(summaries), bool)
    for column in ordered:
        filled |= column.where(bool)
    points_row = int(points.argmax()) if points.any() else None
    return Sheet(table.source, table.names, columns, filled & ~summaries, summaries, points_row)


def _labelled(columns: list[Coded], label: re.Pattern[str]) -> ndarray:
    """Marks the rows that have such a label at one of their ends."""

    def is_label(text: str) -> bool:
        return bool(label.fullmatch(key(text))) and not values.is_result(text)

    marked = np.zeros(len(columns[0].codes), bool)
    for end in columns[:_LABEL_COLUMNS], columns[-_LABEL_COLUMNS:]:
        has_label = np.any([column.where(is_label) for column in end], axis=0)
        if has_label.any():
            # A label stands alone, whereas a student called Sum has a first name or an address too.
            marked |= has_label & (sum(column.values(_is_words, np.int8) for column in end) == 1)
    return marked


def _is_words(text: str) -> bool:
    has_letters = bool(re.search(r"[^\W\d_]", text))
    return has_letters and not values.is_gap(text) and math.isnan(values.number(text))


def _id_columns(
    sheet: Sheet, chosen: Mapping[str, int], stated: list[ItemColumn], options: Options
) -> list[int]:
    """The column that names the students, or those of their first and last names, or none."""
    if "student" in options.columns:
        return [chosen["student"]] if "student" in chosen else []
    keys = [key(name) for name in sheet.names]
    free = [at for at in range(len(keys)) if at not in chosen.values() and any(sheet.cells(at))]
    named = [at for tier in STUDENT_NAMES for at in free if keys[at] in tier.split()]
    named += [at for at in free if "mail" in keys[at] and "@" in "".join(sheet.cells(at)[:5])]
    name_parts = choose(sheet.names, NAME_PARTS, {}, "", take_first=True)
    choices = [[at] for at in named]
    if name_parts:
        choices.append([name_parts[part] for part in NAME_PARTS if part in name_parts])
    if choices:
        complete = [found for found in choices if all(map(sheet.is_filled, found))]
        return (complete or choices)[0]
    of_items = {at for column in stated for at in (column.at, column.response)}
    for at in free[:2] + free[-1:]:
        if at not in of_items and _holds_ids(sheet, at):
            return [at]
    return []


def _holds_ids(sheet: Sheet, at: int) -> bool:
    """For a column at either end whose header does not tell."""
    name = sheet.names[at]
    cells = sheet.cells(at)
    may_name = is_unnamed(name) or matrix_items.may_be_item(name)
    if not may_name or all(map(_is_mark, cells)) or all(map(times.is_date, cells)):
        return False
    names = [cell for cell in cells if _is_words(cell) and not _is_mark(cell)]
    if names:
        return len(names) > sheet.students.sum() / 2
    if at > 0 or sheet.distinct_share(at) < 1 or not all(cell.isdecimal() for cell in cells):
        return False
    if is_unnamed(name):
        return max(map(int, cells)) > len(cells)  # or else it only counts the rows
    if name == "1":  # the file has no header
        return all(map(_is_mark, sheet.cells(1)))
    return not re.search(r"\d", name)


def _is_mark(cell: str) -> bool:
    return values.is_result(cell) or values.is_gap(cell)


def _items(
    sheet: Sheet, taken: set[int], stated: list[ItemColumn], options: Options
) -> list[ItemColumn]:
    free = [at for at in range(len(sheet.names)) if at not in taken]
    if sheet.points_row is not None and not stated:
        stated = _from_points_row(sheet, sheet.points_row, free)
    for column in stated:
        if column.most is not None and not math.isfinite(column.most):
            raise DeepIRTError(
                f"In {sheet.source}, the header after {column.item[:40]!r} should be that "
                f"question's points, but is {sheet.names[column.at][:20]!r}. Mend it."
            )
    items = [column for column in stated if column.at in free and _is_marked(sheet, column)]
    if any(column.response is not None for column in stated):
        return items
    others = set(free) - {column.at for column in stated}
    cells = {
        at: sheet.cells(at) for at in others if not matrix_items.states_points(sheet.names[at])
    }
    items += matrix_items.by_their_cells(sheet.names, cells, stated, options)
    return sorted(items, key=lambda column: column.at)


def _from_points_row(sheet: Sheet, row: int, free: list[int]) -> list[ItemColumn]:
    found = []
    for at in free:
        most = values.number(sheet.columns[at].label_at(row))
        if 0 <= most < math.inf and matrix_items.may_be_item(sheet.names[at]):
            found.append(ItemColumn(sheet.names[at], at, most))
    return found


def _is_marked(sheet: Sheet, column: ItemColumn) -> bool:
    """A form also asks for a name or a class, for no points."""
    if column.most is not None:
        return column.most > 0
    out_of = [OUT_OF.fullmatch(cell) for cell in sheet.cells(column.at)]
    return any(parts and values.number(parts[2]) > 0 for parts in out_of)


def _is_a_row_each(
    sheet: Sheet,
    id_columns: list[int],
    items: list[ItemColumn],
    chosen: Mapping[str, int],
    options: Options,
) -> bool:
    """Not if it is a table of answers, with headers that we don't know and two columns of flags."""
    if options.format == "matrix":
        return True
    if len(items) < 2:
        return False
    used = {*id_columns, *chosen.values(), *(column.at for column in items)}
    others = [
        at
        for at, name in enumerate(sheet.names)
        if at not in used and matrix_items.may_be_item(name) and len(sheet.cells(at)) > 1
    ]
    if not others:
        return True
    if not id_columns:
        return len(items) > 2 * len(others)
    return max(map(sheet.distinct_share, id_columns)) > 0.8 or len(items) > 2 * len(others)


def _students(sheet: Sheet, id_columns: list[int]) -> Coded:
    if not id_columns:
        numbers = np.where(sheet.students, np.cumsum(sheet.students), 0).astype(np.int32)
        return Coded(numbers, ["", *Coded.numbered(int(numbers.max(initial=0))).labels])
    student = sheet.columns[id_columns[0]]
    for at in id_columns[1:]:
        student = student.pair(sheet.columns[at]).map(lambda names: " ".join(names).strip())
    return student


def _distinct(titles: list[str]) -> list[str]:
    """Questions may share a title, such as "Choose the right word"."""
    seen: Counter[str] = Counter()
    names = []
    for title in titles:
        title = " ".join(title.split())
        seen[title] += 1
        names.append(title if seen[title] == 1 else f"{title} ({seen[title]})")
    return names


def _results(table: Table, sheet: Sheet, items: list[ItemColumn], options: Options) -> Coded:
    """All cells, row after row, with points as a share of the item's."""
    codes = np.empty((len(items), len(sheet.students)), np.int32)
    known: dict[str, int] = {"": 0}
    for number, column in enumerate(items):
        results = _shares(table, sheet, column, options)
        codes[number] = results.values(lambda text: known.setdefault(text, len(known)), np.int32)
        if column.response is not None:
            unanswered = sheet.columns[column.response].where(lambda text: not text)
            wrong = results.where(lambda text: text in ("0", ""))
            if wrong[unanswered & sheet.students].all():  # else the responses are pictures or files
                codes[number, unanswered] = 0
    return Coded(codes.T.ravel(), list(known))


def _shares(table: Table, sheet: Sheet, column: ItemColumn, options: Options) -> Coded:
    cells = sheet.columns[column.at]
    shares = {text: _share(text, column.most) for text in cells.labels}
    if options.pass_mark is None and options.right is None:
        partial = cells.where(lambda text: 0 < shares[text] < 1) & sheet.students
        if partial.any():
            row = int(partial.argmax())
            raise DeepIRTError(
                f"{table.source}, {table.place(row)}, item {column.item[:40]!r}: "
                f"{cells.label_at(row)!r} is partial credit. Give the share of an item's points "
                "that counts as right: data.pass_mark=1 for all of them, or 0.5 for half."
            )
    elif (options.pass_mark or 0) > 1 and not all(map(math.isnan, shares.values())):
        raise DeepIRTError(
            f"{table.source} states each item's points, so data.pass_mark is a share of them. "
            "Set it to at most 1, such as 0.5 for half."
        )

    def result(text: str) -> str:
        if not math.isnan(shares[text]):
            return f"{shares[text]:g}"
        return "" if text.casefold() in _UNGRADED or OUT_OF.fullmatch(text) else text

    return cells.map(result)


def _share(text: str, most: float | None) -> float:
    """From 0 to 1, so that a penalty is wrong and a bonus right. NaN if the cell gives none."""
    parts = OUT_OF.fullmatch(values.unquote(text))
    points = values.number(parts[1] if parts else values.unquote(text))
    if parts:
        most = values.number(parts[2])
    if not most or math.isnan(points):
        return math.nan
    return min(max(points / most, 0), 1)
