"""Fits `gbm`'s trees with LightGBM. A round of boosting counts as an epoch."""

import time
from typing import Any

import numpy as np
import torch

from deepirt.data.batches import Sequences
from deepirt.data.parts import Part
from deepirt.errors import DeepIRTError, check_count, check_number
from deepirt.models.gbm import GBM, import_lightgbm
from deepirt.ops.history.layout import FEATURES
from deepirt.training.settings import Settings
from deepirt.training.task import Outcome, Task


def check(
    model: GBM,
    settings: Settings,
    leaves: int,
    rate: float,
    leaf_answers: int,
    feature_share: float,
    rounds: int,
    patience: int,
    max_answers: int,
) -> None:
    import_lightgbm()
    check_count("model.fit.leaves", leaves, 2, 131_072)
    check_number("model.fit.rate", rate, 1e-6, below=1)
    check_count("model.fit.leaf_answers", leaf_answers, most=2**31 - 1)
    check_number("model.fit.feature_share", feature_share, 0.01)
    if feature_share > 1:
        raise DeepIRTError(f"model.fit.feature_share is {feature_share}; give 1 at most.")
    check_count("model.fit.rounds", rounds, most=2**31 - 1)
    check_count("model.fit.patience", patience)
    check_count("model.fit.max_answers", max_answers)


def fit(
    model: GBM,
    task: Task,
    leaves: int,
    rate: float,
    leaf_answers: int,
    feature_share: float,
    rounds: int,
    patience: int,
    max_answers: int,
) -> Outcome:
    """conf/model/gbm.yaml describes the options."""
    start = time.perf_counter()
    lightgbm = import_lightgbm()
    parameters = {
        "objective": "binary",
        "num_leaves": leaves,
        "learning_rate": rate,
        "min_data_in_leaf": leaf_answers,
        "feature_fraction": feature_share,
        "feature_fraction_seed": task.settings.seed % 2**31,
        "num_threads": torch.get_num_threads(),
        # Left to itself, LightGBM chooses by timing, and a seed would not fix the trees.
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    train = _within(task.train, max_answers)
    training = _dataset(model, task.data.with_columns(task.prepared), train)
    losses: dict[str, Any] = {}
    if task.val is None:
        booster = lightgbm.train(parameters, training, task.epochs)
    else:
        validation = _dataset(model, task.data, _within(task.val, max_answers))
        callbacks = [
            lightgbm.early_stopping(patience, verbose=False),
            lightgbm.record_evaluation(losses),
        ]
        booster = lightgbm.train(
            parameters, training, rounds, [validation], ["val"], callbacks=callbacks
        )
    model.set_trees(booster.model_to_string())  # up to the best round
    seconds = time.perf_counter() - start

    val_losses = losses["val"]["binary_logloss"] if losses else []
    epochs = len(val_losses) or booster.current_iteration()
    rows = []
    for epoch in range(epochs):
        row: dict[str, Any] = {"phase": task.phase, "epoch": epoch + 1, "seconds": seconds / epochs}
        rows.append(row | {"val_loss": val_losses[epoch]} if val_losses else row)
    task.tracker.record(rows)
    for row in rows:
        task.tracker.send(row)
    caveat = ""
    if len(train) < len(task.train):
        caveat = (
            f"The trees were fitted on {len(train):,} of {len(task.train):,} training students. "
            "Raise model.fit.max_answers to use more; each answer takes about 400 bytes."
        )
    return Outcome(epochs, booster.best_iteration or epochs, seconds, caveat=caveat)


def _within(part: Part, answers: int) -> Part:
    """Evenly spread students, with about so many answers at most."""
    return part.sample(max(len(part) * answers // part.size, 1))


def _dataset(model: GBM, data: Sequences, part: Part) -> Any:
    """The answers that count, each with the features of its student's whole history."""
    features = np.empty((part.size, len(FEATURES)), np.float32)
    first_logit = np.empty(part.size)
    start = 0
    for chunk in model.chunks(part):
        seen = model.follow(data.batch(chunk), None)
        counted = chunk.counted()
        rows = slice(start, start + chunk.size)
        features[rows] = seen.features.numpy()[counted]
        first_logit[rows] = -seen.difficulty.numpy()[counted]
        start = rows.stop
    correct = part.take(data.correct)
    return import_lightgbm().Dataset(
        features, correct, init_score=first_logit, feature_name=list(FEATURES)
    )
