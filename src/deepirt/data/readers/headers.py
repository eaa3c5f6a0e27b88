"""Finds the header among the first rows of a sheet or a text file."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from deepirt.data.readers import values
from deepirt.data.readers.columns import key

TITLE_ROWS = 30  # how far down a header is looked for


class Likeness(NamedTuple):
    """How much a row looks like a header. Earlier fields count first."""

    known_names: int
    spans_the_table: bool  # it is mostly filled, and as wide as the row under it
    several_cells: bool


class Header(NamedTuple):
    likeness: Likeness
    row: int  # among the rows given


def find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> Header:
    """The first of the likeliest rows."""
    headers = [Header(Likeness(0, False, False), 0)]
    for at, cells in enumerate(rows[:TITLE_ROWS]):
        below = next((row for row in rows[at + 1 :] if any(row)), cells)
        headers.append(Header(_likeness(cells, below, known), at))
    return max(headers, key=lambda header: header.likeness)


def _likeness(cells: Sequence[str], below: Sequence[str], known: Collection[str]) -> Likeness:
    keys = [key(cell) for cell in cells]
    names = {name for name in keys if name in known}
    if (
        keys.count("correct") > 1 or "incorrect" in keys
    ):  # results, and not the name of their column
        names.discard("correct")
    filled = sum(map(bool, keys))
    spans = filled > max(len(cells) / 2, 1) and abs(len(cells) - len(below)) <= (len(cells) > 2)
    return Likeness(len(names), spans, filled > 1)


def names_without_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> list[str] | None:
    """Numbers for the columns, if the first row is no header but already a student's results."""
    cells = rows[0]
    marks = [cell for cell in cells[1:] if not values.is_gap(cell)]
    if not marks or not all(map(_is_mark, marks)) or key(cells[0]) in known:
        return None
    if any(_is_mark(row[0]) or values.is_gap(row[0]) for row in rows[:2] if any(row)):
        return [str(n) for n in range(1, len(cells) + 1)]
    return ["student", *(str(n) for n in range(1, len(cells)))]


def _is_mark(cell: str) -> bool:
    return values.number(cell) in (0, 1) or cell.casefold() in ("true", "false")
