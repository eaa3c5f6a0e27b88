"""Which columns of a response matrix or gradebook hold an item's results."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deepirt.data.readers import values
from deepirt.data.readers.columns import is_unnamed, key
from deepirt.data.readers.options import Options

_NUMBER = r"\d+(?:[.,]\d+)?"
OUT_OF = re.compile(rf"(-?{_NUMBER}|-+)\s*/\s*({_NUMBER})")  # a cell such as 0.50 / 2
_HEADERS_WITH_POINTS = (
    rf"(.*\S)\s+/\s*({_NUMBER})",  # Q. 1 /2
    r"(.*\S)/(\d+[.,]\d+)",  # Grade/2.00
    r"([a-z]+\.? ?\d+[a-z]?)/(\d+)",  # Q1/2
    rf"(.*\S)\s*[(\[](?:/|out of|max:?)\s*({_NUMBER})[)\]]",  # Q1 (out of 2)
    rf"(.*\S)\s*[(\[]({_NUMBER})\s*(?:pts?|points?|marks?)[)\]]",  # Q1 (2 pts)
)
_TOTAL = re.compile(
    r"(course|quiz|test|exam|overall|final|current|raw|unposted\w*|n|num|number)?"
    r"(total\w*|sum|score|grade|marks?|points|result|average|avg|mean|percent(age)?|pct|rank"
    r"|correct|incorrect|right|wrong)\d*|\w*total(real|percentage|score|points)?"
)
_ABOUT_THE_STUDENT = re.compile(
    r"(is|has)?(gender|sex|female|male|girl|boy|age|class|group|section|cohort|school|year"
    r"|treatment|treated|condition|control|pass|passed|complete|completed|finished|consent"
    r"|present|absent|late|ell|esl|eal|iep|sen|frl|attempt|fold|weight)(id|no|number)?"
)


class ItemColumn(NamedTuple):
    item: str
    at: int  # the column of points or results
    most: float | None = None  # the points for a right answer, where the header states them
    response: int | None = None  # the column of what the student wrote


def of_quiz_export(names: Sequence[str]) -> list[ItemColumn]:
    """Canvas and Google Forms give an item two columns: the response, and then its points."""
    canvas = []
    forms = []
    for at in range(1, len(names)):
        title = names[at - 1]
        if re.match(r"\d+:", title):  # a question's id and text, and then a header such as 1.0
            points = re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", names[at])  # pandas numbers repeats
            canvas.append(ItemColumn(title, at, values.number(points), at - 1))
        if _is_score_of(names[at], title):
            forms.append(ItemColumn(title, at, None, at - 1))
    stating = sum(column.most is not None and column.most >= 0 for column in canvas)
    return forms or (canvas if stating > len(canvas) / 2 else [])


def _is_score_of(name: str, title: str) -> bool:
    """As "Q1 [Score]" is to "Q1", in any language."""
    parts = re.fullmatch(r"(.*?)\s*\[[^\[\]]+\](\.\d+)?", name, re.DOTALL)
    return bool(parts and title and key(title) == key(parts[1] + (parts[2] or "")))


def states_points(name: str) -> re.Match[str] | None:
    """The header's item and points, as groups 1 and 2."""
    matches = (re.fullmatch(form, name, re.IGNORECASE | re.DOTALL) for form in _HEADERS_WITH_POINTS)
    return next(filter(None, matches), None)


def with_stated_points(names: Sequence[str]) -> list[ItemColumn]:
    """Headers such as Moodle's "Q. 1 /2.00", or "Essay (5 pts)"."""
    found = []
    for at, name in enumerate(names):
        parts = states_points(name)
        if parts and not is_total(parts[1]):
            found.append(ItemColumn(parts[1], at, values.number(parts[2])))
    # In any language, Moodle's total comes first, and is the only one without a number.
    numbered = [bool(re.search(r"\d", column.item)) for column in found]
    if len(found) > 1 and numbered == [False] + [True] * (len(found) - 1):
        rest = sum(column.most or 0 for column in found[1:])
        if np.isclose(found[0].most or 0, rest, rtol=0.05):
            return found[1:]
    return found


def is_total(name: str) -> bool:
    numbered_item = re.fullmatch(r"(score|points|marks?|correct|result|grade)[ _.]?\d+", name, re.I)
    return name.strip() == "%" or (bool(_TOTAL.fullmatch(key(name))) and not numbered_item)


def may_be_item(name: str) -> bool:
    return not (is_unnamed(name) or is_total(name) or _ABOUT_THE_STUDENT.fullmatch(key(name)))


def by_their_cells(
    names: Sequence[str],
    cells: Mapping[int, Sequence[str]],
    stated: Sequence[ItemColumn],
    options: Options,
) -> list[ItemColumn]:
    """The columns that hold only results, and those named like them or like other scores.

    So a typing error or partial credit in Q7 is reported, and does not quietly remove that item.
    """
    filled = {
        at: [cell for cell in found if not values.is_gap(cell) and values.number(cell) != -1]
        for at, found in cells.items()
        if may_be_item(names[at])
    }
    judged = {at for at, found in filled.items() if found and _are_results(found, options)}
    scored = {at for at, found in filled.items() if found and all(map(_is_score, found))}
    stems = Counter(_stem(names[at]) for at in scored - judged)
    item_stems = {stem for stem, count in stems.items() if count > 1}
    item_stems |= {_stem(names[at]) for at in judged}
    item_stems |= {_stem(column.item) for column in stated}
    places = {at for at in filled if _stem(names[at]) in item_stems} | judged
    if options.pass_mark is not None and len(places) < 2 and not stated:
        places = scored
    return [ItemColumn(names[at], at) for at in sorted(places)]


def _are_results(cells: Sequence[str], options: Options) -> bool:
    if options.right is not None:
        return any(values.result(cell, options) == values.RIGHT for cell in cells)
    return all(values.is_result(cell) or OUT_OF.fullmatch(cell) for cell in cells)


def _is_score(cell: str) -> bool:
    return not np.isnan(values.number(cell.removesuffix("%")))


def _stem(name: str) -> str:
    """What the names of a family of items share: Q1, Q2a and Q10 all give "q#"."""
    is_sentence = len(name.split()) > 2 and not re.match(r"\S*\s?\d", name)
    return key(name) if is_sentence else re.sub(r"\d.*", "#", key(name))
