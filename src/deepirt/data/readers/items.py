"""Tables about items: their skills (a Q-matrix), a publisher's difficulty, their right answers."""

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
from deepirt.data.readers.columns import USUAL, choose, key, keys_of, listed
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
    skills: dict[str, tuple[str, ...]] = field(default_factory=dict)
    difficulty: dict[str, float] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    vectors: dict[str, ItemVectors] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)

    def apply(self, log: Log) -> Log:
        """The log, with these skills for the items listed here."""
        logged = {question.item for question in log.questions}
        if not logged & {*self.skills, *self.difficulty, *self.keys, *self.listed}:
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
        difficulty = log.publisher_difficulty | self.difficulty
        return replace(
            log,
            question=question.codes,
            questions=question.labels,
            publisher_difficulty=difficulty,
            item_vectors=log.item_vectors | self.vectors,
        )


def matrix_items(path: Path) -> Items:
    """A SciPy sparse matrix whose rows and columns are item and skill ids."""
    from scipy import sparse

    matrix = sparse.load_npz(path).tocsr()
    matrix.eliminate_zeros()
    rows = enumerate(np.split(matrix.indices, matrix.indptr[1:-1]))
    return Items(str(path), {str(item): tuple(sorted(map(str, row))) for item, row in rows})


def table_items(table: Table, separator: str | None, vectors: Sequence[str] = ()) -> Items:
    """A row for each item and skill, or a row for each item and a 0/1 column for each skill."""
    chosen = choose(table.names, COLUMNS, {}, table.source)
    if "item" not in chosen and key(table.names[0]) in ("", "unnamed0"):
        chosen["item"] = 0  # pandas saves the index under no name
    if "item" not in chosen:
        raise DeepIRTError(
            f"{table.source} has no column for the item. Give one the header 'item'."
        )
    loaded = table.load(range(len(table.names)), ())
    cells = {at: [column.labels[code] for code in column.codes] for at, column in loaded.items()}
    ids, items = cells[chosen["item"]], Items(table.source)
    items.listed = set(ids)
    for name in vectors:
        places = vector_columns(table.names, name)
        if places:
            items.vectors[name] = read_vectors(table, ids, {at: loaded[at] for at in places})
    found: dict[str, set[str]] = defaultdict(set)
    if "skill" in chosen:
        tags = key(table.names[chosen["skill"]]) == "tags" and not separator
        for item, text in zip(ids, cells[chosen["skill"]], strict=True):
            if tags and re.fullmatch(r"[-\d; ]*", text):  # as Riiid and EdNet write them
                found[item] |= set(re.split("[; ]+", text)) - {"", "-1"}
            else:
                found[item] |= set(values.skills(text, separator or "~~"))
    elif len(chosen) == 1 and not items.vectors:
        for at, column in cells.items():
            if at != chosen["item"] and key(table.names[at]) not in ("", "unnamed0"):
                for row, (item, text) in enumerate(zip(ids, column, strict=True)):
                    if (marked := values.number(text or "0")) not in (0, 1):
                        raise _bad_cell(table, row, at, text, "a Q-matrix holds 1 and 0")
                    found[item] |= {table.names[at]} if marked else set()
    items.skills = {item: tuple(sorted(skills)) for item, skills in found.items() if item}
    for row, text in enumerate(cells.get(chosen.get("difficulty", -1), [])):
        if text.casefold() not in values.GAPS:
            level = items.difficulty[ids[row]] = LEVELS.get(text.casefold(), values.number(text))
            if not math.isfinite(level):
                mend = "use a number, or easy, medium or hard"
                raise _bad_cell(table, row, chosen["difficulty"], text, mend)
    if "key" in chosen:
        items.keys = dict(zip(ids, cells[chosen["key"]], strict=True))
    return items


def _bad_cell(table: Table, row: int, at: int, text: str, mend: str) -> DeepIRTError:
    place = f"{table.source}, {table.place(row)}, column {table.names[at]!r}"
    return DeepIRTError(f"{place}: {text[:40]!r} is unclear; {mend}.")
