"""Tables about items: their skills (a Q-matrix), difficulty, right answers and vectors."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from deepirt.data.log import ItemVectors, Log, Question
from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import USUAL, choose, is_unnamed, key, keys_of, listed
from deepirt.data.readers.tables import Table
from deepirt.data.readers.vectors import read_vectors, vector_columns
from deepirt.errors import DeepIRTError

COLUMNS = {
    "item": (*USUAL["item"], "id"),
    "skill": USUAL["skill"],
    "difficulty": ("difficulty", "publisherdifficulty difficultylevel level"),
    "key": ("correctanswer",),
}
ITEM_NAMES = keys_of(COLUMNS)
LEVELS = {"easy": 1.0, "medium": 2.0, "hard": 3.0}


@dataclass
class Items:
    source: str = ""
    ids: set[str] = field(default_factory=set)
    skills: dict[str, tuple[str, ...]] = field(default_factory=dict)
    difficulty: dict[str, float] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)  # the right option of each item
    vectors: dict[str, ItemVectors] = field(default_factory=dict)

    def apply(self, log: Log) -> Log:
        """The log, with these skills for the items listed here."""
        logged = {question.item for question in log.questions}
        if not logged & self.ids:
            raise DeepIRTError(
                f"{self.source} lists none of the log's items, such as "
                f"{listed(sorted(logged), 3)}. Give it the log's item ids."
            )
        question = Coded(log.question, log.questions).map(
            lambda q: Question(q.item, self.skills.get(q.item, q.skills))
        )
        if self.skills:
            log.reports[0].notes.append(
                f"Skills of {len(logged & self.skills.keys()):,} of {len(logged):,} items are from "
                f"{self.source}."
            )
        return replace(
            log,
            question=question.codes,
            questions=question.labels,
            publisher_difficulty=log.publisher_difficulty | self.difficulty,
            item_vectors=log.item_vectors | self.vectors,
        )


def sparse_items(path: Path) -> Items:
    """A SciPy sparse matrix whose rows and columns are item and skill ids."""
    from scipy import sparse

    matrix = sparse.load_npz(path).tocsr()
    matrix.eliminate_zeros()
    skills = {}
    for item, marked in enumerate(np.split(matrix.indices, matrix.indptr[1:-1])):
        skills[str(item)] = tuple(sorted(map(str, marked)))
    return Items(str(path), set(skills), skills)


def table_items(table: Table, separator: str | None, vectors: Sequence[str] = ()) -> Items:
    """A row for each item and skill, or a row for each item and a 0/1 column for each skill."""
    chosen = choose(table.names, COLUMNS, {}, table.source)
    if "item" not in chosen and is_unnamed(table.names[0]):
        chosen["item"] = 0  # pandas saves the index under no name
    if "item" not in chosen:
        raise DeepIRTError(
            f"{table.source} has no column for the item. Give one the header 'item'."
        )
    columns = table.load(range(len(table.names)), ())
    ids = columns[chosen["item"]].cells()
    items = Items(table.source, set(ids) - {""})
    for name in vectors:
        places = vector_columns(table.names, name)
        if places:
            items.vectors[name] = read_vectors(table, ids, {at: columns[at] for at in places})
    if "skill" in chosen:
        header = table.names[chosen["skill"]]
        items.skills = _named_skills(ids, columns[chosen["skill"]].cells(), header, separator)
    elif len(chosen) == 1 and not items.vectors:
        others = {at: column for at, column in columns.items() if at != chosen["item"]}
        items.skills = _marked_skills(table, ids, others)
    if "difficulty" in chosen:
        items.difficulty = _difficulties(table, ids, chosen["difficulty"], columns)
    if "key" in chosen:
        items.keys = dict(zip(ids, columns[chosen["key"]].cells(), strict=True))
    return items


def _named_skills(
    ids: list[str], cells: list[str], header: str, separator: str | None
) -> dict[str, tuple[str, ...]]:
    are_tags = key(header) == "tags" and not separator
    found: dict[str, set[str]] = defaultdict(set)
    for item, text in zip(ids, cells, strict=True):
        if are_tags and re.fullmatch(r"[-\d; ]*", text):  # as Riiid and EdNet write them
            found[item] |= set(re.split("[; ]+", text)) - {"", "-1"}
        else:
            found[item] |= set(values.skills(text, separator or "~~"))
    return _sorted(found)


def _marked_skills(
    table: Table, ids: list[str], columns: dict[int, Coded]
) -> dict[str, tuple[str, ...]]:
    found: dict[str, set[str]] = defaultdict(set)
    for at, column in sorted(columns.items()):
        if is_unnamed(table.names[at]):
            continue
        for row, text in enumerate(column.cells()):
            marked = values.number(text or "0")
            if marked not in (0, 1):
                raise _bad_cell(table, row, at, text, "a Q-matrix holds 1 and 0")
            found[ids[row]] |= {table.names[at]} if marked else set()
    return _sorted(found)


def _sorted(skills: dict[str, set[str]]) -> dict[str, tuple[str, ...]]:
    return {item: tuple(sorted(names)) for item, names in skills.items() if item}


def _difficulties(
    table: Table, ids: list[str], at: int, columns: dict[int, Coded]
) -> dict[str, float]:
    found = {}
    for row, text in enumerate(columns[at].cells()):
        if values.is_gap(text):
            continue
        level = LEVELS.get(text.casefold(), values.number(text))
        if not math.isfinite(level):
            raise _bad_cell(table, row, at, text, "use a number, or easy, medium or hard")
        found[ids[row]] = level
    return found


def _bad_cell(table: Table, row: int, at: int, text: str, mend: str) -> DeepIRTError:
    place = f"{table.source}, {table.place(row)}, column {table.names[at]!r}"
    return DeepIRTError(f"{place}: {text[:40]!r} is unclear; {mend}.")
