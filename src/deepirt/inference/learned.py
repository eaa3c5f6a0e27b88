"""What items and skills have shown of their difficulty since training.

    logit = the model's logit − shift,  shift = the item's own + the mean of its skills'.

Each shift is a Gaussian that starts at 0, and is narrower for each training answer behind it.
It lies outside the model and changes no student's state, so it serves any model, and saved
students stay valid.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.data.log import Question, offsets_of
from deepirt.data.vocabulary import NO_SKILL, Vocabulary
from deepirt.ops import shifts
from deepirt.ops.shifts import ANSWERS, SHIFT, VARIANCE


class Prior(NamedTuple):
    variance: float  # with no training answers
    drift: float  # what each answer adds to it, so that a change is followed however late


# These had the least validation loss on four logs with times; docs/tutor.md names them.
PRIORS = {"item": Prior(0.6, 5e-4), "skill": Prior(0.3, 5e-5)}
ANSWER_PRECISION = 0.15  # what a training answer counts for

Key = tuple[str, str]  # "item" or "skill", and the id
Record = dict[str, dict[str, Any]]  # see `Learned.record`
NOWHERE = 0  # the row of every id that has none; it stays 0


class Terms(NamedTuple):
    """Question q's shift is the weighted sum of the rows from offsets[q] up to offsets[q + 1]."""

    rows: ndarray
    weights: ndarray
    offsets: ndarray


class Learned:
    """Any thread may use it.

    Attributes:
        vocabulary: That of training, with the items and skills first observed since.
    """

    def __init__(self, trained: Vocabulary) -> None:
        self.trained = trained
        self._row: dict[Key, int] = {}  # empty until the first answer, and then has all trained ids
        self._table = np.zeros((1, 4))
        self._item_skills: dict[str, tuple[str, ...]] = {}  # of the new items
        self._vocabulary: Vocabulary | None = trained
        self._lock = threading.RLock()

    def __len__(self) -> int:
        """It is 0 until the first answer, and `Terms` hold for as long as it stays the same."""
        return len(self._row) + len(self._item_skills)

    @property
    def vocabulary(self) -> Vocabulary:
        with self._lock:
            self._vocabulary = self._vocabulary or self._with_new_ids()
            return self._vocabulary

    def knows(self, question: Question) -> bool:
        """Whether its item, or one of its skills, was trained on or observed."""
        if question.item in self.trained.items or ("item", question.item) in self._row:
            return True
        skills = self.trained.skills_of(question) if self.trained.skills else ()
        return any(k and (k in self.trained.skills or ("skill", k) in self._row) for k in skills)

    def resolved(self, question: Question) -> Question:
        """A new item's question, with the skills that it was observed with unless it names any."""
        if question.skills or question.item not in self._item_skills:
            return question
        return Question(question.item, self._item_skills[question.item])

    def shift(self, question: Question) -> float:
        if not self._row:
            return 0.0
        shift = 0.0
        for key, weight in self._weights(question).items():
            row = self._row.get(key, NOWHERE)
            shift += weight * self._table.item(row, SHIFT)
        return shift

    def terms(self, questions: Sequence[Question]) -> Terms:
        """Where these questions' shifts are, for `shifts_at`."""
        of_each = [self._weights(question) for question in questions]
        return Terms(
            rows=np.array([self._row.get(key, NOWHERE) for own in of_each for key in own]),
            weights=np.array([weight for own in of_each for weight in own.values()]),
            offsets=offsets_of([len(own) for own in of_each]),
        )

    def shifts_at(self, terms: Terms) -> ndarray:
        """[questions], as they are now."""
        parts = self._table[terms.rows, SHIFT] * terms.weights
        return np.add.reduceat(parts, terms.offsets[:-1]).astype(np.float32)

    def shifts(self, kind: str) -> dict[str, float]:
        """Each observed "item" or "skill", with its own shift."""
        return {name: entry["shift"] for name, entry in self.record().get(kind, {}).items()}

    def learn(
        self, questions: Sequence[Question], question: ndarray, logit: ndarray, correct: ndarray
    ) -> ndarray:
        """Takes in answers in order, and returns each one's logit as shifted before it.

        Args:
            questions: Those that were answered.
            question: [answers], into `questions`.
            logit: [answers], the model's own.
            correct: [answers].
        """
        with self._lock:
            self._add([key for each in questions for key in self._weights(each)])
            for item, skills in questions:
                is_new = item not in self.trained.items and item not in self._item_skills
                if item and skills and is_new:
                    self._item_skills[item] = skills
                    self._vocabulary = None
            terms = tuple(self.terms(questions))
            answers = question.astype(np.int64), logit.astype(np.float64), correct.astype(np.int8)
            return shifts.follow(self._table, terms, *answers)

    def learn_one(self, question: Question, logit: float, correct: int) -> None:
        self.learn([question], np.zeros(1), np.array([logit]), np.array([correct]))

    def record(self) -> Record:
        """As plain values: by "item" and "skill", an entry for each id that was observed."""
        record: Record = {}
        with self._lock:
            for (kind, name), row in self._row.items():
                shift, variance, _, answers = self._table[row].tolist()
                if not answers:
                    continue
                entry = {"shift": shift, "variance": variance, "answers": int(answers)}
                if kind == "item" and name in self._item_skills:
                    entry["skills"] = self._item_skills[name]
                record.setdefault(kind, {})[name] = entry
        return record

    def restore(self, record: Record) -> None:
        """Takes on what `record` gave."""
        entries = {(kind, name): x for kind, own in record.items() for name, x in own.items()}
        self._add(list(entries))
        for key, entry in entries.items():
            row = self._table[self._row[key]]
            row[[SHIFT, VARIANCE, ANSWERS]] = entry["shift"], entry["variance"], entry["answers"]
            if "skills" in entry:
                self._item_skills[key[1]] = tuple(entry["skills"])
        if not np.isfinite(self._table).all():
            raise ValueError("a learned shift is not a number")

    def _weights(self, question: Question) -> dict[Key, float]:
        """Where training had no skills, all questions share one."""
        question = self.resolved(question)
        skills = self.trained.skills_of(question) if self.trained.skills else (NO_SKILL,)
        weights = {("skill", skill): 1 / len(skills) for skill in skills}
        # Where training had no items, an id that comes alone was just taken as a skill.
        if question.item and (self.trained.items or question.skills):
            weights["item", question.item] = 1.0
        return weights

    def _add(self, keys: list[Key]) -> None:
        if keys and not self._row:
            items = [("item", item) for item in self.trained.items]
            keys = items + [("skill", skill) for skill in self.trained.skills] + keys
        new = [key for key in dict.fromkeys(keys) if key not in self._row]
        if not new:
            return
        # The table grows first, so that a reader without the lock never finds a row missing.
        first = len(self._table)
        self._table = np.vstack([self._table, [self._first_row(*key) for key in new]])
        self._row.update({key: row for row, key in enumerate(new, first)})
        self._vocabulary = None

    def _first_row(self, kind: str, name: str) -> list[float]:
        trained = self.trained
        if kind == "item":  # a model that tells only skills apart has learned nothing of it
            answers = trained.items[name] if name in trained.item_tags else 0
        else:
            answers = trained.skills.get(name, 0) if trained.skills else sum(trained.items.values())
        prior = PRIORS[kind]
        return [0.0, 1 / (1 / prior.variance + ANSWER_PRECISION * answers), prior.drift, 0.0]

    def _with_new_ids(self) -> Vocabulary:
        """New ids have no training answers. A kind that training had none of stays unnamed."""
        trained = self.trained

        def with_new(kind: str, known: Mapping[str, int]) -> dict[str, int]:
            names = [name for own_kind, name in self._row if own_kind == kind and known]
            return {name: known.get(name, 0) for name in names}

        items = with_new("item", trained.items)
        skills = with_new("skill", trained.skills)
        item_skills = dict(trained.item_skills)
        for item, own in self._item_skills.items():
            if items and skills:
                item_skills[item] = trained.skills_of(Question(item, own))
        return replace(trained, items=items, skills=skills, item_skills=item_skills)


def blended(records: Sequence[Record], shares: Sequence[float]) -> Record:
    """For an ensemble, whose logit is its members' in these shares."""
    found: Record = {}
    for record, share in zip(records, shares, strict=True):
        for kind, entries in record.items():
            for name, entry in entries.items():
                summed: dict[str, Any] = found.setdefault(kind, {})
                summed.setdefault(name, entry | {"shift": 0.0})
                summed[name]["shift"] += float(share) * entry["shift"]
    return found
