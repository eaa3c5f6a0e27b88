"""Fits a logistic model: L2-regularised maximum likelihood, by SciPy's L-BFGS."""

import time
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from scipy import sparse

from deepirt.errors import check_number
from deepirt.inference.committee import Committee
from deepirt.models.logistic import Logistic
from deepirt.training.classical.solver import minimize
from deepirt.training.task import Outcome, Task


def check(model: Logistic, config: dict[str, Any], l2: float) -> None:
    check_number("model.fit.l2", l2, 1e-9)


def features(model: Logistic, task: Task) -> sparse.csr_array:
    """A row for each training answer, with a column for each student if the model has θ."""
    blocks = []
    for chunk in task.train.chunks(1 << 20, Committee([model]).students_at_once):
        (offsets, question, _, correct), bags, _ = task.data.arrays(chunk)
        values, columns, rows = model.design(
            (offsets, question, correct), bags, model.fresh(len(chunk))[0]
        )
        shape = len(question), len(model.weights)
        blocks.append(sparse.csr_array((values, columns, rows.astype(np.int32)), shape))
    matrix = sparse.vstack(blocks, "csr")
    if model.student_sd:
        student = np.arange(len(task.train), dtype=np.int32).repeat(
            task.train.stop - task.train.start
        )
        rows = np.arange(len(student) + 1, dtype=np.int32)
        matrix = sparse.hstack(
            [matrix, sparse.csr_array((np.ones(len(student), "f4"), student, rows))], "csr"
        )
    return matrix


def fit(model: Logistic, task: Task, l2: float) -> Outcome:
    start, size = time.perf_counter(), len(model.weights)
    matrix = features(model, task).astype(np.float64)
    correct = torch.from_numpy(task.train.take(task.log.correct)).double()
    penalty = np.full(matrix.shape[1], float(l2))
    penalty[0], penalty[size:] = 1e-3, 1 / (model.student_sd or 1) ** 2  # the intercept is free

    def objective(weights: ndarray) -> tuple[float, ndarray]:
        logit = torch.from_numpy(matrix @ weights)  # torch's sigmoid is vectorised, unlike SciPy's
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logit, correct, reduction="sum")
        gradient = matrix.T @ logit.sigmoid_().sub_(correct).numpy()
        return loss.item() + 0.5 * (penalty * weights**2).sum(), gradient + penalty * weights

    curvature = 0.2 * np.bincount(matrix.indices, matrix.data**2, len(penalty)) + penalty
    found = minimize(objective, np.zeros(len(penalty)), curvature, 1e-8)
    model.weights.copy_(torch.from_numpy(found.x[:size]))
    seconds = time.perf_counter() - start
    if model.student_sd:
        task.save_students({"ability": found.x[size:]})
    loss = (found.value - 0.5 * (penalty * found.x**2).sum()) / len(correct)
    return task.solved(seconds, float(loss), details=found.details, caveat=found.caveat)
