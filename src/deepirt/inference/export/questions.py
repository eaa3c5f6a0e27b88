"""How a server names a question, by numbers, and how the graph turns those into a model's tags."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from deepirt.data.batches import Bags
from deepirt.data.inputs import ITEM_KEY, item_tables
from deepirt.data.log import Question, offsets_of
from deepirt.data.vocabulary import NO_SKILL
from deepirt.inference.ensemble import Ensemble
from deepirt.models.contract import Model

UNKNOWN = "\0unknown"  # an id that no log has, for which the number 0 stands


class Numbering(NamedTuple):
    """What vocabulary.json holds. A skill's name has the same number as its id."""

    items: dict[str, int]
    skills: dict[str, int]

    @staticmethod
    def of(ensemble: Ensemble) -> "Numbering":
        vocabulary = ensemble.vocabulary
        by_id = _numbered(dict.fromkeys([*vocabulary.skills, NO_SKILL]))
        by_name = {name: by_id[skill] for skill, name in vocabulary.skill_names.items()}
        skills = by_id | {name: number for name, number in by_name.items() if name not in by_id}
        # A log with one kind of tag calls it an item.
        return Numbering(_numbered(vocabulary.items or filter(None, skills)), skills)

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
    return {name: number for number, name in enumerate(ids, 1)}


class QuestionTables:
    """One model's vocabulary as tensors, so that a graph can look a question up."""

    def __init__(self, model: Model, numbering: Numbering) -> None:
        vocabulary = model.vocabulary
        item_tags = vocabulary.item_tags
        skill_tags = vocabulary.skill_tags
        bare_items = [Question(item, ()) for item in numbering.item_ids()]
        skills = numbering.skill_ids()
        self.item_tag = torch.tensor([item_tags.get(item, 0) for item, _ in bare_items])
        self.skill_tag = torch.tensor([skill_tags.get(skill, 0) for skill in skills])

        usual = [vocabulary.skills_of(question) for question in bare_items]
        self.usual_offsets = torch.from_numpy(offsets_of([len(each) for each in usual]))
        self.usual_skills = torch.tensor([numbering.skills.get(k, 0) for ks in usual for k in ks])

        typical = vocabulary.typical_items if item_tags else {}
        self.typical_tags = _padded([[item_tags[i] for i in typical.get(k, ())] for k in skills])
        of_unknown = vocabulary.bag(Question(UNKNOWN, (UNKNOWN,)))
        stand_ins = torch.tensor([entry.tag for entry in of_unknown])
        self.any_items = stand_ins[stand_ins <= len(item_tags)]
        self.any_skills = stand_ins[stand_ins > len(item_tags)]

        names = [name for name in model.item_inputs if name != ITEM_KEY]
        vectors = item_tables(bare_items, names, vocabulary.item_vectors)
        self.vectors = {name: torch.from_numpy(table) for name, table in vectors.items()}

    def skills_of(self, item: Tensor, skills: Tensor) -> Tensor:
        """`Vocabulary.skills_of`: its own `skills` [any], or else those of `item` [1]."""
        start = self.usual_offsets[item][0]
        stop = self.usual_offsets[item + 1][0]
        usual = _unless(skills, self.usual_skills[start:stop])
        return torch.cat([skills, usual]).unique()

    def bag(self, item: Tensor, skills: Tensor) -> Bags:
        """`Vocabulary.bag`, with the `skills` that `skills_of` gives."""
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
