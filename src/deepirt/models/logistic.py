"""IRT, LFA, PFA, R-PFA and Best-LR: one logistic regression on counts of earlier answers.

For a question with the tags K, which are its skills, its item or both:

    difficulty = −(intercept + Σ over K of the tag's intercept)
    ability    = θ + Σ over K, and over all answers, of weight × count
    P(right)   = sigmoid(ability − difficulty)

The models differ in their counts. Equation numbers are the Deep-IRT paper's.

    irt       θ alone, with an intercept for each item                       equation 1
    lfa       θ, and attempts on each skill                                  equation 2
    pfa       wins and fails on each skill                                   equation 3
    rpfa      fails and the recent rate on each skill
    best_lr   wins and fails on each skill, on the item and overall          Gervet et al. 2020

After an answer y, recent = decay × recent + (1 − decay) × y. A student's θ is the mean of its
posterior, from the prior N(0, student_sd²) and their earlier answers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import check_choice, check_number
from deepirt.models.classical import Classical, Estimates, Steps, Tags
from deepirt.ops import counts
from deepirt.ops.counts import FEATURES
from deepirt.ops.runtime.launch import array

GRID = np.linspace(-5, 5, 96, dtype=np.float32)[None]  # the values that θ may take, in prior sds
UNUSED = -1  # in `columns`


class Design(NamedTuple):
    """The regression's features, as a CSR matrix [steps, weights]."""

    values: ndarray
    columns: ndarray
    offsets: ndarray


class Logistic(Classical):
    """The counts are any of wins, fails, attempts and recent.

    Args:
        vocabulary: the items and skills.
        per_tag: the counts that each skill weighs in its own way (each item, without skills).
        per_item: counts on the item, with weights that all items share.
        overall: counts on all of the student's answers.
        student_sd: the prior sd of θ. 0 leaves θ out.
        log_counts: whether a count enters as log(1 + count).
        decay: how much of the recent rate an answer leaves.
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
        for name in [*per_tag, *per_item, *overall]:
            check_choice("A count in the model's settings", name, FEATURES[1:])
        check_number("model.student_sd", student_sd)
        check_number("model.decay", decay, below=1)
        check_choice("model.log_counts", log_counts, [True, False])
        self.per_tag = per_tag
        self.student_sd = student_sd
        self.log_counts = log_counts
        self.decay = float(decay)
        self.thetas = GRID * np.float32(student_sd)

        # Every step has tag 0, which holds the overall intercept and counts. Items come next, and
        # then skills.
        self.tags = vocabulary.size + 1
        items = np.arange(1, len(vocabulary.item_tags) + 1)
        self.weighing = np.arange(len(items) + 1, self.tags) if vocabulary.skill_tags else items

        # Which weight multiplies each feature of each tag. The intercepts' weights come first.
        self.columns = np.full((self.tags, len(FEATURES)), UNUSED)
        self.columns[:, counts.INTERCEPT] = np.arange(self.tags)
        size = self.tags
        for name in per_item if len(items) else ():
            self.columns[items, FEATURES.index(name)] = size
            size += 1
        for name in overall:
            self.columns[0, FEATURES.index(name)] = size
            size += 1
        for name in per_tag:
            self.columns[self.weighing, FEATURES.index(name)] = size + np.arange(len(self.weighing))
            size += len(self.weighing)
        self.weights = nn.Parameter(torch.zeros(size), requires_grad=False)

    def fresh(self, students: int) -> list[ndarray]:
        tally = np.zeros((students, self.tags, 3), np.float32)  # wins, fails and the recent rate
        if not self.student_sd:
            return [tally]
        density = np.exp(-0.5 * GRID**2)
        belief = (density / density.sum()).repeat(students, 0)  # [students, thetas]
        return [tally, belief]

    def follow(self, steps: Steps, tags: Tags, state: Sequence[ndarray], learns: bool) -> Estimates:
        design = self.design(steps, tags, state[0], learns)
        # Two sums of weight × feature: over the intercepts, and over the counts.
        easiness, ability = counts.dot(tuple(design), array(self.weights), self.tags)
        if self.student_sd:
            without_theta = easiness + ability
            ability += counts.abilities(
                steps.offsets, without_theta, steps.correct, self.thetas, state[1], learns
            )
        return Estimates(logit=ability + easiness, ability=ability, difficulty=-easiness)

    def design(self, steps: Steps, tags: Tags, tally: ndarray, learns: bool = True) -> Design:
        """Each step's features, from the answers before it."""
        return Design._make(
            counts.design(
                tuple(steps), tags, self.columns, self.decay, self.log_counts, tally, learns
            )
        )

    def tag_values(self) -> dict[str, Tensor]:
        values = {}
        for name in self.per_tag:
            weights = torch.full([self.tags], torch.nan)
            weights[self.weighing] = self.weights[self.columns[self.weighing, FEATURES.index(name)]]
            values[f"{name}_weight"] = weights
        return values


class IRT(Logistic):
    """Equation 1."""

    prefers = "item"


class BestLR(Logistic):
    """Gervet et al. 2020."""

    prefers = "both"
