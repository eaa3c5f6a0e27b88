"""Fits a logistic model: L2-regularised maximum likelihood, by SciPy's L-BFGS."""

import time
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse
from torch.nn import functional as F

from deepirt.data.batches import Sequences
from deepirt.data.parts import Part
from deepirt.errors import check_number
from deepirt.inference.ensemble import Ensemble
from deepirt.models.classical import steps_and_tags
from deepirt.models.logistic import Logistic
from deepirt.training.classical.solver import Minimum, minimize
from deepirt.training.settings import Settings
from deepirt.training.task import Outcome, Task

TOLERANCE = 1e-8
TYPICAL_VARIANCE = 0.2  # of an answer, p (1 − p), for a guess at the curvature


class Solution(NamedTuple):
    loss: float  # the mean cross-entropy of the training answers
    abilities: ndarray  # each training student's θ, if the model has one
    minimum: Minimum


def check(model: Logistic, settings: Settings, l2: float) -> None:
    check_number("model.fit.l2", l2, 1e-9)


def fit(model: Logistic, task: Task, l2: float) -> Outcome:
    """`l2` is one over the prior variance of each weight."""
    start = time.perf_counter()
    solution = solve(model, task.data, task.train, l2)
    seconds = time.perf_counter() - start
    if model.student_sd:
        task.save_students({"ability": solution.abilities})
    minimum = solution.minimum
    return task.solved(seconds, solution.loss, details=minimum.details, caveat=minimum.caveat)


def solve(model: Logistic, data: Sequences, train: Part, l2: float) -> Solution:
    """Sets the model's weights to those that minimize the loss plus ½ l2 × weight²."""
    matrix = features(model, data, train).astype(np.float64)
    correct = torch.from_numpy(train.take(data.correct)).double()
    size = len(model.weights)  # the students' θ follow these
    penalty = np.full(matrix.shape[1], float(l2))
    penalty[0] = 1e-3  # the overall intercept is all but free
    if model.student_sd:
        penalty[size:] = 1 / model.student_sd**2

    def prior(weights: ndarray) -> float:
        return 0.5 * (penalty * weights**2).sum()

    def objective(weights: ndarray) -> tuple[float, ndarray]:
        logit = torch.from_numpy(matrix @ weights)  # torch's sigmoid is vectorised, unlike SciPy's
        loss = F.binary_cross_entropy_with_logits(logit, correct, reduction="sum").item()
        residual = logit.sigmoid_().sub_(correct).numpy()
        return loss + prior(weights), matrix.T @ residual + penalty * weights

    sums_of_squares = np.bincount(matrix.indices, matrix.data**2, len(penalty))
    curvature = TYPICAL_VARIANCE * sums_of_squares + penalty
    minimum = minimize(objective, np.zeros(len(penalty)), curvature, TOLERANCE)
    model.weights.copy_(torch.from_numpy(minimum.x[:size]))
    loss = (minimum.value - prior(minimum.x)) / len(correct)
    return Solution(float(loss), minimum.x[size:], minimum)


def features(model: Logistic, data: Sequences, train: Part) -> sparse.csr_array:
    """A row for each training answer, with a column for each student if the model has θ."""
    blocks = []
    for chunk in train.chunks(1 << 20, Ensemble([model]).students_at_once):
        steps, tags = steps_and_tags(data.batch(chunk))
        design = model.design(steps, tags, tally=model.fresh(len(chunk))[0])
        cells = design.values, design.columns, design.offsets.astype(np.int32)
        blocks.append(sparse.csr_array(cells, shape=(len(steps.question), len(model.weights))))
    matrix = sparse.vstack(blocks, "csr")
    if not model.student_sd:
        return matrix
    student = np.arange(len(train), dtype=np.int32).repeat(train.stop - train.start)
    one_a_row = np.arange(len(student) + 1, dtype=np.int32)
    whose = sparse.csr_array((np.ones(len(student), np.float32), student, one_a_row))
    return sparse.hstack([matrix, whose], "csr")
