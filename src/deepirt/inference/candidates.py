"""The questions that a tutor may ask, laid out so that one pass of the model serves them all."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Question
from deepirt.inference import uncertainty
from deepirt.inference.ensemble import States
from deepirt.inference.knowledge import Probes
from deepirt.inference.tries import Tried, Tries

MOST_GUESS = 0.25


class Now(NamedTuple):
    """A student at one moment."""

    states: States
    tries: Tries
    answers: int
    stamp: float  # of the moment; NaN without times
    inputs: Mapping[str, float]  # the model's own


class View(NamedTuple):
    """The model's view of a student."""

    chance: ndarray  # [candidates]
    # The rest are [skills], and hold for the candidates' skills.
    skill_chance: ndarray
    evidence: uncertainty.Evidence
    low: ndarray
    high: ndarray


class Bank:
    """Some questions, and after them the further ones that stand for their skills.

    Attributes:
        names: The questions, as `Tries` name them. Those with the same name are one.
        group: [names]. Those with the same skills are a group.
        skills_of: [groups, any], places among the probes' skills. The first fills spare places.
        probed: [the means' questions], places among the bags.
    """

    def __init__(self, every: Probes, questions: Sequence[Question]) -> None:
        self.ensemble = every.ensemble
        by_name = {self.ensemble.practised(question): question for question in questions}
        self.names = list(by_name)
        self.place = {name: n for n, name in enumerate(self.names)}
        self.probes = every.including(skill for name in self.names for skill in name.skills)

        self.group, groups = pd.factorize(pd.Series([name.skills for name in self.names]))
        widest = max(map(len, groups))
        places = [self.probes.places(own) for own in groups]
        self.skills_of = np.array([own + own[:1] * (widest - len(own)) for own in places])

        self.skills = np.unique(self.skills_of)
        self.means = self.probes.only(self.skills).means
        asked = dict(self.place)
        probed = [self.ensemble.practised(question) for question in self.means.questions]
        self.probed = np.array([asked.setdefault(name, len(asked)) for name in probed])
        by_name = dict(zip(probed, self.means.questions, strict=True)) | by_name
        self.size = len(asked)
        self.bags = self.ensemble.bags([by_name[name] for name in asked])

    @cached_property
    def _by_item(self) -> dict[str, int]:
        return {name.item: n for n, name in enumerate(self.names)}

    def places(self, items: Sequence[str]) -> ndarray | None:
        """None unless it has them all."""
        try:
            return np.fromiter(map(self._by_item.__getitem__, items), np.int64, len(items))
        except KeyError:
            return None

    @cached_property
    def new_chance(self) -> ndarray:
        """A new student's, on each of the bags."""
        return self.ensemble.ask(self.bags, self.ensemble.fresh()).chance()[0]


class Candidates:
    """A bank's questions at some `places`; by default, all."""

    def __init__(self, bank: Bank, places: ndarray | None = None) -> None:
        self.bank = bank
        self.probes = bank.probes
        self.spread = bank.ensemble.spread
        self.places = np.arange(len(bank.names)) if places is None else pd.unique(places)
        self._group = bank.group[self.places]
        # The model is asked the candidates, and then what else stands for the skills.
        asked = pd.unique(np.concatenate([self.places, bank.probed]))
        self._asked = None if places is None else asked[None]
        self._row = np.full(bank.size, bank.size)
        self._row[asked] = np.arange(len(asked))
        self._means = bank.means._replace(place=self._row[bank.probed][bank.means.place])

    def name(self, row: int) -> Question:
        return self.bank.names[self.places[row]]

    def label(self, skill: int) -> str:
        return self.probes.vocabulary.label(self.probes.skills[skill])

    def view(self, now: Now, stamp: float) -> View:
        bank = self.bank
        given = {**now.inputs, "stamp": stamp}
        chance = bank.ensemble.ask(bank.bags, now.states, self._asked, given).chance()
        skill_chance = np.zeros(len(self.probes.skills))
        skill_chance[bank.skills] = self._means.of(chance)[0]
        evidence = self.probes.evidence(now.tries, stamp)
        variance = uncertainty.variance(self.spread, evidence, self.probes.items)
        low, high = uncertainty.interval(skill_chance, variance)
        return View(chance[0, : len(self.places)], skill_chance, evidence, low, high)

    def neediest(self, skill_cost: ndarray) -> ndarray:
        """Of each candidate's skills, the one with the least cost."""
        skills_of = self.bank.skills_of
        best = skill_cost[skills_of].argmin(1)
        return skills_of[np.arange(len(best)), best][self._group]

    def repeats(self, tries: Tries) -> dict[int, Tried]:
        """The candidates that were tried. A question without an item is a new one each time."""
        found = {}
        for name, tried in tries.items():
            if name.item and name in self.bank.place:
                found[self._row.item(self.bank.place[name])] = tried
        return {row: tried for row, tried in found.items() if row < len(self.places)}

    def information(self, chance: ndarray) -> ndarray:
        """Fisher's, for students who guess: as often right as a new one on the hardest question."""
        guess = min(self.bank.new_chance.min(), MOST_GUESS)
        return (chance - guess).clip(0.01) ** 2 * (1 - chance) / chance.clip(0.01)

    @cached_property
    def typicality(self) -> ndarray:
        """A question at the edge of the bank says less about the rest, and models know it less."""
        return np.sqrt(self.information(self.bank.new_chance[self.places]))
