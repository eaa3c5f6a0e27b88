"""The analysis as users hold it."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd
from scipy.special import expit

from deepirt import outputs
from deepirt.data.log import Log
from deepirt.explain.analysis import irt, items, skills, students
from deepirt.explain.analysis.answers import Answers
from deepirt.explain.tables import write_csv


class Analysis:
    """What a log says of its items, students and skills. docs/analysis.md has the methods.

    A column that ends in `_low` or `_high` bounds a 95% interval. `flags` holds a tuple of
    reasons in words, each as "kind: evidence".

    Attributes:
        items: item, skills, answers, students, share_right, difficulty, discrimination, flags.
        students: student, group if the log has one, answers, share_right, ability, flags.
        skills: skill, answers, students, share_right, gain, flags.
        learning_curves: skill, opportunity, students, share_right.
        knowledge: student, skill, answers, right and p_correct, for the skills each practised.
    """

    def __init__(self, log: Log, inputs: Iterable[Path] = ()) -> None:
        """`inputs` are files that were read beside the log's own, which `save` must keep."""
        self.log = log
        self._inputs = [*inputs, *(Path(report.source) for report in log.reports)]
        answers = Answers(log)
        self.answers = answers
        rasch = irt.fit(answers.first, answers.students, len(answers.items))
        self.curves = rasch.curves
        self.items = items.table(answers, rasch)
        self.students = students.table(answers, rasch)
        ability = rasch.ability.value[answers.all.student]
        by_skill = skills.tables(answers, expit(rasch.curves.logit(answers.all.item, ability)))
        self.skills = by_skill.skills
        self.learning_curves = by_skill.learning_curves
        self.knowledge = by_skill.knowledge

    def __repr__(self) -> str:
        return f"<Analysis: {self.flagged()}>"

    def flagged(self) -> str:
        """How many of each are flagged, in words."""
        counts = []
        for name in "items", "students", "skills":
            flags = self.tables[name]["flags"]
            if name != "skills" or self.answers.has_skills:
                counts.append(f"{flags.astype(bool).sum():,} of {len(flags):,} {name}")
        return f"{', '.join(counts)} flagged"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        names = "items", "students", "skills", "learning_curves", "knowledge"
        return {name: getattr(self, name) for name in names}

    def save(self, folder: str | PathLike[str]) -> Path:
        """Writes report.html, with each table as CSV, and returns the page's path.

        Args:
            folder: where they go. They replace our earlier report there, and never another file.
        """
        from deepirt.explain import class_page
        from deepirt.explain.page import PAGE, write_page

        folder = Path(folder).expanduser()
        with outputs.report(folder, self._inputs) as staged:
            for name, table in self.tables.items():
                write_csv(table, staged / f"{name}.csv")
            values = class_page.values(self, self.knowledge, class_page.students_shown(self))
            write_page(staged / PAGE, "class.html", **values)
        return folder / PAGE
