"""How a server names a question, by numbers, and how the graph turns those into a model's tags."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from deepirt.data.batches import Bags
from deepirt.data.inputs import ITEM_KEY, item_tables
from deepirt.data.log import Question, offsets_of
from deepirt.data.vocabulary import NO_SKILL, Vocabulary
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.learned import Learned
from deepirt.models.contract import Model

UNKNOWN = "\0unknown"  # an id that no log has, for which the number 0 stands


class Numbering(NamedTuple):
    """What vocabulary.json holds. A skill's name has the same number as its id."""

    items: dict[str, int]
    skills: dict[str, int]

    @staticmethod
    def of(ensemble: Ensemble) -> "Numbering":
        vocabulary = ensemble.vocabulary
        by_id = _numbered([*vocabulary.skills, NO_SKILL])
        by_name = {name: by_id[skill] for skill, name in vocabulary.skill_names.items()}
        skills = by_id | {name: number for name, number in by_name.items() if name not in by_id}
        # A log with one kind of tag calls it an item.
        items = [*(vocabulary.items or filter(None, skills)), *ensemble.learned.shifts("item")]
        return Numbering(_numbered(items), skills)

    def item_ids(self) -> list[str]:
        """By number."""
        return [UNKNOWN, *self.items]

    def skill_ids(self) -> list[str]:
        """By number. Ids come before names."""
        ids = {0: UNKNOWN}
        for skill, number in self.skills.items():
            ids.setdefault(number, skill)
        return list(ids.values())


def _numbered(ids: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(ids), 1)}


class SkillTable:
    """`Vocabulary.skills_of`, on numbers."""

    def __init__(self, vocabulary: Vocabulary, learned: Learned, numbering: Numbering) -> None:
        questions = [learned.resolved(Question(item, ())) for item in numbering.item_ids()]
        usual = [vocabulary.skills_of(question) for question in questions]
        self.offsets = torch.from_numpy(offsets_of([len(each) for each in usual]))
        self.usual = torch.tensor([numbering.skills.get(k, 0) for each in usual for k in each])

    def of(self, item: Tensor, skills: Tensor) -> Tensor:
        """A question's own `skills` [any], or else those of `item` [1]. Each unknown one is a 0."""
        start = self.offsets[item][0]
        stop = self.offsets[item + 1][0]
        skills = torch.cat([skills, _unless(skills, self.usual[start:stop])])
        return torch.cat([_known(skills.unique()), skills[skills == 0]])


class ShiftTables:
    """`Learned.shift`, on numbers."""

    def __init__(self, learned: Learned, numbering: Numbering) -> None:
        self.skills = SkillTable(learned.trained, learned, numbering)
        by_item = learned.shifts("item")
        by_skill = learned.shifts("skill")
        skills = numbering.skill_ids()
        if not learned.trained.skills:  # all questions then share one
            skills = [NO_SKILL] * len(skills)
        self.of_item = torch.tensor([by_item.get(item, 0.0) for item in numbering.item_ids()])
        self.of_skill = torch.tensor([by_skill.get(skill, 0.0) for skill in skills])

    def of(self, item: Tensor, skills: Tensor) -> Tensor:
        return self.of_item[item] + self.of_skill[self.skills.of(item, skills)].mean()


class QuestionTables:
    """One model's vocabulary as tensors, so that a graph can look a question up."""

    def __init__(self, model: Model, learned: Learned, numbering: Numbering) -> None:
        vocabulary = model.vocabulary
        item_tags = vocabulary.item_tags
        skill_tags = vocabulary.skill_tags
        bare_items = [Question(item, ()) for item in numbering.item_ids()]
        skills = numbering.skill_ids()
        self.item_tag = torch.tensor([item_tags.get(item, 0) for item, _ in bare_items])
        self.skill_tag = torch.tensor([skill_tags.get(skill, 0) for skill in skills])
        self.skills = SkillTable(vocabulary, learned, numbering)

        typical = vocabulary.typical_items if item_tags else {}
        self.typical_tags = _padded([[item_tags[i] for i in typical.get(k, ())] for k in skills])
        of_unknown = vocabulary.bag(Question(UNKNOWN, (UNKNOWN,)))
        stand_ins = torch.tensor([entry.tag for entry in of_unknown])
        self.any_items = stand_ins[stand_ins <= len(item_tags)]
        self.any_skills = stand_ins[stand_ins > len(item_tags)]

        names = [name for name in model.item_inputs if name != ITEM_KEY]
        vectors = item_tables(bare_items, names, vocabulary.item_vectors)
        self.vectors = {name: torch.from_numpy(table) for name, table in vectors.items()}

    def bag(self, item: Tensor, skills: Tensor) -> Bags:
        """`Vocabulary.bag`, on numbers."""
        skills = self.skills.of(item, skills)
        tags = []
        shares = []
        are_own = []

        def add_averaged(own: Tensor, stand_ins: Tensor) -> None:
            tag = torch.cat([own, _unless(own, stand_ins)])
            ones = torch.ones_like(tag, dtype=torch.float32)
            tags.append(tag)
            shares.append(ones / ones.sum())
            are_own.append(ones * _count(own) > 0)

        if len(self.any_items):
            similar = _known(self.typical_tags[skills].unique())
            stand_ins = torch.cat([similar, _unless(similar, self.any_items)])
            add_averaged(_known(self.item_tag[item]), stand_ins)
        if len(self.any_skills):
            add_averaged(_known(self.skill_tag[skills]), self.any_skills)
        tag = torch.cat(tags)
        offsets = torch.arange(2) * _count(tag)
        return Bags(tag, torch.cat(shares), torch.cat(are_own), offsets)


def _padded(rows: Sequence[list[int]]) -> Tensor:
    width = max(1, *map(len, rows))
    return torch.tensor([row + [0] * (width - len(row)) for row in rows])


def _count(values: Tensor) -> Tensor:
    """`len`, which a trace would record as a constant."""
    return torch.ones_like(values).sum()


def _known(tags: Tensor) -> Tensor:
    return tags[tags > 0]


def _unless(found: Tensor, fallback: Tensor) -> Tensor:
    """The fallback if nothing was found, and otherwise nothing."""
    return fallback[torch.ones_like(fallback) * _count(found) == 0]
