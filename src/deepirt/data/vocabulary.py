"""The items and skills that a model tells apart, learned from training answers alone."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.inputs import item_tables
from deepirt.data.log import ItemVectors, Log, Question, offsets_of, spans
from deepirt.data.parts import Part
from deepirt.errors import DeepIRTError

TAGS = ("item", "skill", "both")
NO_SKILL = ""  # answers that name no skill share this one
FEW_ANSWERS = 10  # below this median, items are too rare to learn one by one
STAND_INS = 32


class TagTable(NamedTuple):
    """Question q is the bag of tags from offsets[q] up to offsets[q + 1]."""

    tag: ndarray  # int64, from 1; items come before skills
    share: ndarray  # float32; a bag's items sum to 1, and so do its skills
    own: ndarray  # bool; False for a known tag that stands in for an unseen one
    offsets: ndarray


class Entry(NamedTuple):
    """One tag of a bag, as in `TagTable`."""

    tag: int
    share: float
    own: bool


class Encoded(NamedTuple):
    """Questions as a model takes them. Those that it cannot tell apart share a row."""

    codes: ndarray  # each question's row
    table: TagTable
    item_inputs: dict[str, ndarray]  # each [rows, ...]


@dataclass(frozen=True)
class Vocabulary:
    tag: str  # item, skill or both
    items: dict[str, int]  # id -> training answers, sorted by id
    skills: dict[str, int]
    item_skills: dict[str, tuple[str, ...]]  # each item's usual skills, where it has any
    skill_names: dict[str, str] = field(default_factory=dict)  # where skills are bare ids
    item_vectors: dict[str, ItemVectors] = field(default_factory=dict, compare=False)

    @staticmethod
    def learn(
        log: Log,
        part: Part,
        tag: str = "auto",
        prefer: str = "item",
        item_inputs: Sequence[str] = (),
    ) -> "Vocabulary":
        """From a part's answers. With `tag` auto, the model's preference holds where it can."""
        counts = np.zeros(len(log.questions), np.int64)
        for chunk in part.chunks(4_000_000):
            counts += np.bincount(log.question[chunk.answers()], minlength=len(counts))
        seen = sorted((n, q) for n, q in zip(counts.tolist(), log.questions, strict=True) if n)
        usual = {q.item: q.skills for _, q in seen if q.item and q.skills}  # the commonest wins
        items: Counter[str] = Counter()
        skills: Counter[str] = Counter()
        for answers, question in seen:
            if question.item:
                items[question.item] += answers
            for skill in question.skills or usual.get(question.item, (NO_SKILL,)):
                skills[skill] += answers
        if set(skills) == {NO_SKILL}:
            skills.clear()

        names = {skill: name for skill, name in log.skill_names.items() if skill in skills}
        vectors = {name: x for name, x in log.item_vectors.items() if name in item_inputs}
        return Vocabulary(
            tag=_choose_tag(tag, prefer, items, skills),
            items=_by_key(items),
            skills=_by_key(skills),
            item_skills=_by_key(usual),
            skill_names=_by_key(names),
            item_vectors=vectors,
        )

    def width(self, item_input: str) -> int:
        """How many numbers each item has in this vector: 0 if the training log had none."""
        vectors = self.item_vectors.get(item_input)
        return 0 if vectors is None else vectors.values.shape[1]

    @cached_property
    def _by_name(self) -> dict[str, str]:
        return {name: skill for skill, name in self.skill_names.items() if name not in self.skills}

    def skills_of(self, question: Question) -> tuple[str, ...]:
        """Its own skills, by id or by name, or else its item's usual ones."""
        item, skills = question
        if not skills and not self.items and item:  # a file with one kind of tag calls it an item
            skills = (item,)
        if skills and self.skill_names:
            return tuple(sorted({self._by_name.get(skill, skill) for skill in skills}))
        return skills or self.item_skills.get(item, (NO_SKILL,))

    def label(self, skill: str) -> str:
        return self.skill_names.get(skill, skill) or "(no skill)"

    @cached_property
    def item_tags(self) -> dict[str, int]:
        return {} if self.tag == "skill" else {item: n for n, item in enumerate(self.items, 1)}

    @cached_property
    def skill_tags(self) -> dict[str, int]:
        first = len(self.item_tags) + 1
        return {} if self.tag == "item" else {k: n for n, k in enumerate(self.skills, first)}

    def __deepcopy__(self, memo: Any) -> "Vocabulary":
        """It never changes, so the copies of a model share it."""
        return self

    @property
    def size(self) -> int:
        """The paper's Q."""
        return len(self.item_tags) + len(self.skill_tags)

    @cached_property
    def typical_items(self) -> dict[str, list[str]]:
        """For each skill, the items that stand for it."""
        found = defaultdict(list)
        for item in self.items:
            for skill in self.item_skills.get(item, (NO_SKILL,)):
                found[skill].append(item)
        return {skill: _spread(items) for skill, items in found.items()}

    @cached_property
    def _any_items(self) -> list[int]:
        return _spread(list(self.item_tags.values()))

    @cached_property
    def _any_skills(self) -> list[int]:
        return _spread(list(self.skill_tags.values()))

    def bag(self, question: Question) -> tuple[Entry, ...]:
        """A question's tags.

        An unseen item is the average of known items that share its skills, and failing that of
        known items at large. Unseen skills are left out, or if all are unseen, averaged likewise.
        """
        tag = self.item_tags.get(question.item)
        rest = self._beside_item(self.skills_of(question), is_known=bool(tag))
        return (Entry(tag, 1.0, True), *rest) if tag else rest

    def _beside_item(self, skills: tuple[str, ...], is_known: bool) -> tuple[Entry, ...]:
        """A bag without its item's own tag."""
        entries = []
        if self.item_tags and not is_known:
            similar = {self.item_tags[i] for k in skills for i in self.typical_items.get(k, ())}
            entries += _averaged(sorted(similar) or self._any_items, own=False)
        if self.skill_tags:
            known = [self.skill_tags[skill] for skill in skills if skill in self.skill_tags]
            entries += _averaged(known or self._any_skills, own=bool(known))
        return tuple(entries)

    def encode(
        self,
        questions: Sequence[Question],
        item_inputs: Sequence[str] = (),
        more_vectors: Mapping[str, ItemVectors] | None = None,
    ) -> Encoded:
        """The distinct bags among `questions`. `more_vectors` serves items that are new."""
        # Items with the same skills share the rest of their bag, which is built once.
        rests: dict[tuple[Entry, ...], int] = {}
        rest_of: dict[tuple[tuple[str, ...], bool], int] = {}
        rows: dict[tuple[int, int, str], int] = {}
        examples: list[Question] = []
        codes = []
        for question in questions:
            tag = self.item_tags.get(question.item, 0)
            kind = (self.skills_of(question), tag > 0)
            if kind not in rest_of:
                rest_of[kind] = rests.setdefault(self._beside_item(*kind), len(rests))
            # Item inputs tell items apart even where their tags are the same.
            key = (tag, rest_of[kind], question.item if item_inputs else "")
            row = rows.setdefault(key, len(rows))
            if row == len(examples):
                examples.append(question)
            codes.append(row)
        item_tag = np.array([key[0] for key in rows])
        table = _tag_table(item_tag, list(rests), np.array([key[1] for key in rows]))
        tables = item_tables(examples, item_inputs, self.item_vectors, more_vectors or {})
        return Encoded(np.array(codes, np.int64), table, tables)


def _choose_tag(tag: str, prefer: str, items: Counter[str], skills: Counter[str]) -> str:
    if tag == "auto":
        if not items or not skills:
            return "item" if items else "skill"
        rare = np.median(list(items.values())) < FEW_ANSWERS
        return "skill" if prefer == "item" and rare else prefer
    for kind, found in ("item", items), ("skill", skills):
        if tag in (kind, "both") and not found:
            raise DeepIRTError(
                f"data.tag={tag} needs {kind}s, and the training answers name none. "
                f"Use data.tag=auto, or name their column with data.columns.{kind}."
            )
    return tag


def _tag_table(item_tag: ndarray, rests: list[tuple[Entry, ...]], chosen: ndarray) -> TagTable:
    """Each row is its `item_tag`, unless that is 0, and then its `chosen` one of `rests`."""
    listed = [entry for rest in rests for entry in rest]
    bounds = offsets_of([len(rest) for rest in rests])
    entries = spans(bounds[chosen], bounds[chosen + 1])
    has_item = item_tag > 0
    sizes = np.diff(bounds)[chosen]
    firsts = offsets_of(sizes)[:-1][has_item]

    def column(values: list[Any], dtype: type, of_items: Any) -> ndarray:
        return np.insert(np.array(values, dtype)[entries], firsts, of_items)

    return TagTable(
        tag=column([entry.tag for entry in listed], np.int64, item_tag[has_item]),
        share=column([entry.share for entry in listed], np.float32, 1),
        own=column([entry.own for entry in listed], np.bool_, True),
        offsets=offsets_of(sizes + has_item),
    )


def _averaged(tags: list[int], own: bool) -> list[Entry]:
    share = 1 / len(tags)
    return [Entry(tag, share, own) for tag in tags]


def _by_key(values: dict) -> dict:
    return dict(sorted(values.items()))


def _spread(values: list) -> list:
    """At most STAND_INS of them, evenly spread."""
    stride = math.ceil(len(values) / STAND_INS)
    return values[:: stride or 1]
