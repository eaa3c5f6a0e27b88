"""Which columns of a matrix name its students."""

import re
from collections.abc import Mapping

import numpy as np

from deepirt.data.readers import times, values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import Names, choose, is_unnamed, key
from deepirt.data.readers.matrix import item_columns
from deepirt.data.readers.matrix.item_columns import ItemColumn
from deepirt.data.readers.matrix.sheet import Sheet, is_words
from deepirt.data.readers.options import Options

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


def find_id_columns(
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
    may_name = is_unnamed(name) or item_columns.may_be_item(name)
    if not may_name or all(map(_is_mark, cells)) or all(map(times.is_date, cells)):
        return False
    names = [cell for cell in cells if is_words(cell) and not _is_mark(cell)]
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


def student_ids(sheet: Sheet, id_columns: list[int]) -> Coded:
    if not id_columns:
        numbers = np.where(sheet.students, np.cumsum(sheet.students), 0).astype(np.int32)
        return Coded(numbers, ["", *Coded.numbered(int(numbers.max(initial=0))).labels])
    student = sheet.columns[id_columns[0]]
    for at in id_columns[1:]:
        student = student.pair(sheet.columns[at]).map(lambda names: " ".join(names).strip())
    return student
