"""Response matrices and gradebooks: a row for each student, and a column for each item."""

import math
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from deepirt.data.log import Report
from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import USUAL, Names, choose, feature_places, key
from deepirt.data.readers.matrix import item_columns
from deepirt.data.readers.matrix.item_columns import OUT_OF, ItemColumn
from deepirt.data.readers.matrix.points import all_results
from deepirt.data.readers.matrix.sheet import Sheet, read_sheet
from deepirt.data.readers.matrix.students import find_id_columns, student_ids
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows, table_report
from deepirt.data.readers.sources import check_size
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError

COLUMNS: Names = {
    "order": ("attempt",),
    "time": ("startedon started", "submitted", *USUAL["time"]),
}


def recognise(table: Table, options: Options) -> bool:
    """Whether the table may be a matrix, by its header and first rows."""
    if any(options.columns.get(part) for part in ("item", "skill", "correct")):
        return False
    if item_columns.of_quiz_export(table.names):
        return True
    chosen = choose(table.names, USUAL, options.columns, table.source, take_first=True)
    if "item" in chosen or "skill" in chosen:
        return False
    if "correct" in chosen:  # a result, unless it is a total
        results = [cell for cell in table.sample(chosen["correct"]) if not values.is_gap(cell)]
        students = table.sample(chosen["student"]) if "student" in chosen else []
        one_row_each = len(set(students)) == len(students) > 0
        if all(map(values.is_result, results)) and not one_row_each:
            return False
    samples = {at: table.sample(at) for at in range(len(table.names))}
    scored = [at for at, cells in samples.items() if any(map(_may_be_score, cells))]
    return len(scored) > 1 or options.right is not None


def _may_be_score(cell: str) -> bool:
    return bool(re.match(r"-?\d", cell)) or values.is_result(cell)


def matrix_rows(table: Table, options: Options) -> Rows | None:
    """None if, seen whole, the table is no matrix."""
    sheet = read_sheet(table)
    chosen = choose(table.names, COLUMNS, options.columns, table.source, take_first=True)
    chosen |= feature_places(table.names, options.features, chosen)
    stated = item_columns.of_quiz_export(table.names)
    stated = stated or item_columns.with_stated_points(table.names)
    id_columns = find_id_columns(sheet, chosen, stated, options)
    student = student_ids(sheet, id_columns)
    # An average under a label in another language has no id.
    sheet = sheet._replace(students=sheet.students & student.where(bool))
    if not stated:
        _refuse_unmarked_form(sheet)
    items = _items(sheet, {*chosen.values(), *id_columns}, stated, options)
    if not items or (not stated and not _is_a_row_each(sheet, id_columns, items, chosen, options)):
        return None
    height = len(sheet.students)
    check_size(table.source, rows=height * len(items))
    source_rows = np.arange(height, dtype=np.int32).repeat(len(items))
    item = np.tile(np.arange(len(items), dtype=np.int32), height)
    per_row = {part: sheet.columns[at] for part, at in chosen.items()}
    per_row["student"] = student
    columns = {part: column.at(source_rows) for part, column in per_row.items()}
    columns["item"] = Coded(item, _distinct([column.item for column in items]))
    columns["correct"] = all_results(table, sheet, items, options)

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


def _refuse_unmarked_form(sheet: Sheet) -> None:
    """The sheet that Google Forms fills has a total, and responses that may look like results."""
    keys = [key(name) for name in sheet.names]
    if "timestamp" not in keys or "score" not in keys:
        return
    with_points = [at for at in range(len(keys)) if any(map(OUT_OF.fullmatch, sheet.cells(at)[:5]))]
    if keys.index("score") in with_points and len(with_points) < len(keys) / 3:
        raise DeepIRTError(
            f"{sheet.source} has a form's responses and total score, but not each question's "
            "points. Download the responses as CSV from the form itself, not from its sheet."
        )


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
        at: sheet.cells(at) for at in others if not item_columns.states_points(sheet.names[at])
    }
    items += item_columns.by_their_cells(sheet.names, cells, stated, options)
    return sorted(items, key=lambda column: column.at)


def _from_points_row(sheet: Sheet, row: int, free: list[int]) -> list[ItemColumn]:
    found = []
    for at in free:
        most = values.number(sheet.columns[at].label_at(row))
        if 0 <= most < math.inf and item_columns.may_be_item(sheet.names[at]):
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
        if at not in used and item_columns.may_be_item(name) and len(sheet.cells(at)) > 1
    ]
    if not others:
        return True
    if not id_columns:
        return len(items) > 2 * len(others)
    return max(map(sheet.distinct_share, id_columns)) > 0.8 or len(items) > 2 * len(others)


def _distinct(titles: list[str]) -> list[str]:
    """Questions may share a title, such as "Choose the right word"."""
    seen: Counter[str] = Counter()
    names = []
    for title in titles:
        title = " ".join(title.split())
        seen[title] += 1
        names.append(title if seen[title] == 1 else f"{title} ({seen[title]})")
    return names
