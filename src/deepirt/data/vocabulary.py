"""The items and skills that a model tells apart, learned from training answers alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.log import Log, Question, offsets_of
from deepirt.data.splits import Part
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


@dataclass(frozen=True)
class Vocabulary:
    tag: str  # item, skill or both
    items: dict[str, int]  # id -> training answers, sorted by id
    skills: dict[str, int]
    item_skills: dict[str, tuple[str, ...]]  # each item's usual skills, where it has any
    skill_names: dict[str, str] = field(default_factory=dict)  # where skills are bare ids

    @staticmethod
    def learn(log: Log, part: Part, tag: str = "auto", prefer: str = "item") -> "Vocabulary":
        counts = np.zeros(len(log.questions), np.int64)
        for chunk in part.chunks(4_000_000):
            counts += np.bincount(log.question[chunk.answers()], minlength=len(counts))
        seen = sorted((n, q) for n, q in zip(counts.tolist(), log.questions, strict=True) if n)
        usual = {q.item: q.skills for _, q in seen if q.item and q.skills}  # the commonest wins
        items: Counter[str] = Counter()
        skills: Counter[str] = Counter()
        for n, (item, named) in seen:
            if item:
                items[item] += n
            for skill in named or usual.get(item, (NO_SKILL,)):
                skills[skill] += n
        if set(skills) == {NO_SKILL}:
            skills.clear()

        if tag == "auto":
            rare = bool(items) and np.median(list(items.values())) < FEW_ANSWERS
            tag = "skill" if prefer == "item" and rare else prefer
            tag = tag if items and skills else "item" if items else "skill"
        for kind, found in (("item", items), ("skill", skills)):
            if tag in (kind, "both") and not found:
                raise DeepIRTError(
                    f"data.tag={tag} needs {kind}s, and the training answers name none. "
                    f"Use data.tag=auto, or name their column with data.columns.{kind}."
                )
        names = {skill: name for skill, name in log.skill_names.items() if skill in skills}
        return Vocabulary(tag, _by_key(items), _by_key(skills), _by_key(usual), _by_key(names))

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
    def _any(self) -> tuple[list[int], list[int]]:
        return _spread(list(self.item_tags.values())), _spread(list(self.skill_tags.values()))

    def bag(self, question: Question) -> tuple[tuple[int, float, bool], ...]:
        """A question's (tag, share, own) entries.

        An unseen item is the average of known items that share its skills, and failing that of
        known items at large. Unseen skills are left out, or if all are unseen, averaged likewise.
        """
        skills = self.skills_of(question)
        groups = []
        if question.item in self.item_tags:
            groups.append(([self.item_tags[question.item]], True))
        elif self.item_tags:
            similar = {self.item_tags[i] for k in skills for i in self.typical_items.get(k, ())}
            groups.append((sorted(similar) or self._any[0], False))
        if self.skill_tags:
            known = [self.skill_tags[skill] for skill in skills if skill in self.skill_tags]
            groups.append((known or self._any[1], bool(known)))
        return tuple((tag, 1 / len(tags), own) for tags, own in groups for tag in tags)

    def encode(self, questions: Sequence[Question]) -> tuple[ndarray, TagTable]:
        """The distinct bags among `questions`, and which of them each question is."""
        bags: dict[tuple[tuple[int, float, bool], ...], int] = {}
        codes = np.array([bags.setdefault(self.bag(q), len(bags)) for q in questions], np.int64)
        tag, share, own = zip(*(entry for bag in bags for entry in bag), strict=True)
        offsets = offsets_of([len(bag) for bag in bags])
        return codes, TagTable(np.array(tag), np.array(share, np.float32), np.array(own), offsets)


def _by_key(values: dict) -> dict:
    return dict(sorted(values.items()))


def _spread(values: list) -> list:
    return values[:: -(-len(values) // STAND_INS) or 1]
