"""Knowledge states: what a model would predict for each skill, at a point in a history."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log, Question, texts
from deepirt.data.splits import Part
from deepirt.inference.committee import STEPS, Committee, States

ITEMS_A_SKILL = 8
ROWS_AT_ONCE = 2_000_000


class Probes:
    """The questions that stand for each skill. Where there are no skills, each item is one."""

    def __init__(self, committee: Committee, skills: Sequence[str] | None = None) -> None:
        self.committee, self.vocabulary = committee, committee.vocabulary
        self.skills = (
            list(self.vocabulary.skills or self.vocabulary.items)
            if skills is None
            else list(skills)
        )
        groups = list(map(self._questions, self.skills))
        self.bags = committee.bags([question for group in groups for question in group])
        self.sizes = np.array(list(map(len, groups)))

    def _questions(self, skill: str) -> list[Question]:
        if not self.vocabulary.skills:
            return [Question(skill, ())]
        items = self.vocabulary.typical_items.get(skill, []) if self.vocabulary.item_tags else []
        chosen = items[:: -(-len(items) // ITEMS_A_SKILL) or 1]
        return [Question(item, ()) for item in chosen] or [Question("", (skill,))]

    def of(self, question: Question) -> tuple[str, ...]:
        return self.vocabulary.skills_of(question) if self.vocabulary.skills else (question.item,)

    def names(self) -> dict[str, Any]:
        named = {"name": texts(list(map(self.vocabulary.label, self.skills)))}
        return {"skill": texts(self.skills)} | (named if self.vocabulary.skill_names else {})

    def ask(self, states: States) -> dict[str, ndarray]:
        """Each column as [students, skills]: the mean over the skill's questions."""
        found, starts = (
            self.committee.ask(self.bags, states).columns(),
            self.sizes.cumsum() - self.sizes,
        )
        if len(starts) == self.sizes.sum():
            return found
        return {name: np.add.reduceat(x, starts, 1) / self.sizes for name, x in found.items()}

    def ask_each(self, states: States, own: ndarray) -> dict[str, ndarray]:
        """As `ask`, for each student's `own` skills [students, any]."""
        sizes, place = self.sizes[own][..., None], np.arange(self.sizes.max())
        chosen = self.sizes.cumsum()[own][..., None] - sizes + np.minimum(place, sizes - 1)
        found = self.committee.ask(self.bags, states, chosen.reshape(len(own), -1)).columns()
        return {
            name: x.reshape(chosen.shape).mean(2, where=place < sizes) for name, x in found.items()
        }

    def membership(self, log: Log) -> Any:
        """Which skills each of the log's questions practises: sparse [questions, skills]."""
        from scipy import sparse

        place = {skill: n for n, skill in enumerate(self.skills)}
        pairs = [
            (q, place[k]) for q, x in enumerate(log.questions) for k in self.of(x) if k in place
        ]
        cells = tuple(np.array(pairs, np.int64).reshape(-1, 2).T)
        return sparse.csr_array(
            (np.ones(len(pairs), np.int32), cells), (len(log.questions), len(place))
        )

    def trace(self, data: Any, part: Part, own: ndarray | None = None) -> dict[str, ndarray]:
        """Each column after each counted answer: [answers, all skills or the student's `own`]."""
        answers, found = part.answers(), dict[str, ndarray]()
        order, student = answers.argsort(), np.arange(len(part)).repeat(part.stop - part.scored)
        for step, _, states in self.committee.walk(data, part):
            rows = order[np.searchsorted(answers, step.scored, sorter=order)]
            asked = self.ask(states) if own is None else self.ask_each(states, own[student[rows]])
            for name, x in asked.items():
                if name not in found:
                    found[name] = np.empty((len(answers), x.shape[1]))
                found[name][rows] = x
        return found


def tables(committee: Committee, log: Log, every_step: bool) -> Iterator[pd.DataFrame]:
    """The tidy table, a few students at a time."""
    probes, data, students = Probes(committee), committee.encode(log), texts(log.students)
    size, member, names = len(probes.skills), probes.membership(log), probes.names()
    rows = max(1, ROWS_AT_ONCE // int(probes.sizes.sum()))
    steps, most = (ROWS_AT_ONCE // size, rows) if every_step else (4 * STEPS, rows)
    for part in Part.of(log).chunks(steps, min(most, committee.students_at_once)):
        answers, lengths = part.answers(), part.stop - part.start
        practised = member[log.question[answers]]
        if every_step:
            found, last, counts = (
                probes.trace(data, part),
                answers,
                practised.toarray().astype(np.int64),
            )
            for own in np.split(counts, lengths.cumsum()[:-1]):
                own.cumsum(0, out=own)
        else:
            found, last = (
                probes.ask(committee.advance(data, part, committee.fresh())[1]),
                part.stop - 1,
            )
            step, skill = practised.nonzero()
            cell = np.arange(len(part)).repeat(lengths)[step] * size + skill
            counts = np.bincount(cell, minlength=len(part) * size)
        student, skill = log.student_of(last), np.tile(np.arange(size), len(last))
        columns = {"student": students.take(student.repeat(size))}
        columns["step"] = (last - log.offsets[student] + 1).repeat(size)
        columns |= {name: column.take(skill) for name, column in names.items()}
        columns |= {name: x.ravel() for name, x in ({"answers": counts} | found).items()}
        yield pd.DataFrame(columns, copy=False)
