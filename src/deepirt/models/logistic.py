"""IRT, LFA, PFA, R-PFA and Best-LR: one logistic regression on counts of earlier answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_choice, check_number
from deepirt.models.classical import Classical
from deepirt.ops import counts
from deepirt.ops.counts import FEATURES
from deepirt.ops.runtime.launch import array

GRID = np.linspace(-5, 5, 96, dtype=np.float32)[None]  # a new student's θ, in prior sds


class Logistic(Classical):
    """logit = θ + Σ over the question's tags of (intercept + weights × counts).

    per_tag: the counts that each skill weighs in its own way (each item, if there are no skills).
    per_item, overall: counts on the item and on all answers, with weights that all share.
    student_sd: the prior sd of θ; 0 leaves θ out.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        per_tag: Sequence[str] = (),
        per_item: Sequence[str] = (),
        overall: Sequence[str] = (),
        student_sd: float = 0.0,
        log_counts: bool = False,
        decay: float = 0.7,
    ) -> None:
        super().__init__(vocabulary)
        for name in *per_tag, *per_item, *overall:
            check_choice("A count in the model's settings", name, FEATURES[1:])
        check_number("model.student_sd", student_sd)
        check_number("model.decay", decay, below=1)
        check_choice("model.log_counts", log_counts, [True, False])
        self.student_sd, self.log_counts, self.decay = student_sd, log_counts, float(decay)
        self.per_tag, self.grid = per_tag, GRID * np.float32(student_sd)

        tags, items = vocabulary.size + 1, len(vocabulary.item_tags)
        self.counted = slice(items + 1 if vocabulary.skill_tags else 1, tags)
        self.columns, size = np.full((tags, len(FEATURES)), -1), tags
        self.columns[:, counts.INTERCEPT] = np.arange(tags)
        shared = [(slice(1, items + 1), per_item, 0), (slice(1), overall, 0)]
        for rows, names, own in [*shared, (self.counted, per_tag, 1)]:
            for name in names:
                column = self.columns[rows, FEATURES.index(name)]
                column[:] = size + own * np.arange(len(column))
                size = column.max(initial=size - 1) + 1
        self.weights = nn.Parameter(torch.zeros(int(size)), requires_grad=False)

    def fresh(self, students: int) -> list[ndarray]:
        tally = np.zeros((students, len(self.columns), 3), np.float32)
        prior = np.exp(-0.5 * GRID**2).repeat(students, 0)
        return [tally, prior / prior[0].sum()] if self.student_sd else [tally]

    def design(self, steps: Any, bags: Any, tally: ndarray, learns: bool = True) -> Any:
        return counts.design(steps, bags, self.columns, self.decay, self.log_counts, tally, learns)

    def follow(self, steps: Any, bags: Any, state: Sequence[ndarray], learns: bool) -> list[Any]:
        matrix = self.design(steps, bags, state[0], learns)
        easiness, ability = counts.dot(matrix, array(self.weights), len(self.columns))
        if self.student_sd:
            rest = easiness + ability
            ability += counts.abilities(steps[0], rest, steps[2], self.grid, state[1], learns)
        return [ability + easiness, ability, -easiness]

    def tag_values(self) -> dict[str, Tensor]:
        columns = {name: self.columns[:, FEATURES.index(name)].copy() for name in self.per_tag}
        padded = torch.cat([self.weights, torch.tensor([torch.nan])])
        for column in columns.values():
            column[: self.counted.start] = -1
        return {f"{name}_weight": padded[column] for name, column in columns.items()}


class IRT(Logistic):
    """Equation 1."""

    prefers = "item"


class BestLR(Logistic):
    """Gervet et al. 2020."""

    prefers = "both"
