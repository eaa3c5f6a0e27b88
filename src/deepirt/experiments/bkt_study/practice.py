"""Slide 16: how much practice each model would prescribe.

A chain is one student's answers on one skill. Each is replayed until the model declares mastery.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.batches import Sequences
from deepirt.data.log import Log, offsets_of, spans
from deepirt.data.parts import Part
from deepirt.data.vocabulary import TagTable
from deepirt.experiments.bkt_study.tables import Fit
from deepirt.models.bkt import BKT
from deepirt.models.classical import Steps
from deepirt.ops.bkt.chains import ChainSet

MASTERY = 0.95
FURTHER = 30  # a chain that ends unmastered goes on with so many right answers
STATE = 4_000_000  # chains × skills replayed at once


def table(fits: dict[str, Fit], log: Log, train: Part) -> pd.DataFrame:
    return pd.DataFrame([{"model": name} | _row(fit, log, train) for name, fit in fits.items()])


def _row(fit: Fit, log: Log, train: Part) -> dict[str, Any]:
    vocabulary = fit.model.vocabulary
    chains = ChainSet(Sequences(log, vocabulary).arrays(train), vocabulary.size)
    needed = _opportunities(fit.model, chains, fit.parts(train))
    row = {
        "opportunities a skill": needed.mean(),
        "opportunities a student": needed.sum() / len(train),
        "never reached": (needed >= chains.length + FURTHER).mean(),
    }
    if "duration" in log.extras:
        seconds = pd.Series(train.take(log.extras["duration"])[chains.step], dtype=float)
        of_skill = seconds.groupby(chains.skill[chains.chain]).median()
        of_chain = of_skill.reindex(chains.skill).fillna(seconds.median())
        row["minutes a student"] = (of_chain * needed).sum() / 60 / len(train)
    return row


def _opportunities(model: BKT, chains: ChainSet, parts: ndarray) -> ndarray:
    """For each chain, the answers before mastery."""
    # Each chain is laid out as a student of its own: its real answers, and then right ones.
    offsets = offsets_of(chains.length + FURTHER + 1)
    correct = np.ones(offsets[-1], np.float32)
    real = spans(offsets[:-1], offsets[:-1] + chains.length)
    correct[real] = chains.sign[chains.chain.argsort(kind="stable")] > 0
    questions = chains.tags + 1  # question k has skill k alone
    tags = TagTable(
        tag=np.arange(questions),
        share=np.ones(questions, np.float32),
        own=np.ones(questions, bool),
        offsets=np.arange(questions + 1),
    )

    needed = np.empty(len(chains.skill))
    for group in np.array_split(np.arange(len(needed)), len(needed) * chains.tags // STATE + 1):
        bounds = offsets[group[0] : group[-1] + 2]
        steps = Steps(
            offsets=bounds - bounds[0],
            question=chains.skill[group].repeat(np.diff(bounds)),
            correct=correct[bounds[0] : bounds[-1]],
        )
        mastery = model.follow_known(parts[chains.student[group]], steps, tuple(tags)).mastery
        assert mastery is not None
        first_step = steps.offsets[:-1]
        last_step = steps.offsets[1:] - 1
        mastered = np.append(np.flatnonzero(mastery >= MASTERY), len(mastery))
        first_mastered = mastered[mastered.searchsorted(first_step)]
        needed[group] = np.minimum(first_mastered, last_step) - first_step
    return needed
