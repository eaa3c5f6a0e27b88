"""What the training answers themselves say of each item, whichever model is trained on them.

Many models have no number that is an item's difficulty: they tell only skills apart, or their
ability sees the item too. Every run therefore keeps a one-parameter IRT fit:

    P(right) = sigmoid(θ − difficulty),  θ ~ N(0, 1),  difficulty ~ N(the mean for its skills, 1).
"""

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.vocabulary import Vocabulary
from deepirt.ops.rasch import sweep_students

ItemAnalysis = dict[str, dict[str, float]]  # "share_right" and "difficulty", each by item
ROUNDS = 6  # of Newton steps, on the students and then on the items
DECIMALS = 4


def analyze(log: Log, train: Part, vocabulary: Vocabulary | None = None) -> ItemAnalysis:
    """Empty if `train` names no items. `vocabulary` is the one learned from it, if at hand."""
    vocabulary = vocabulary or Vocabulary.learn(log, train)
    items = list(vocabulary.items)
    if not items:
        return {}
    item_of = pd.Index(items).get_indexer([question.item for question in log.questions])
    usual_skills = pd.Series([vocabulary.item_skills.get(item, ()) for item in items], dtype=object)
    group = pd.factorize(usual_skills)[0]  # items with the same skills

    ability = np.zeros(len(train))
    difficulty = np.zeros(len(items))
    for _ in range(ROUNDS):
        sums = sweep_students(
            train.scored, train.stop, log.question, log.correct, item_of, difficulty, ability
        )
        # What each item's own answers say, and how firmly: a Gaussian for its difficulty.
        information = sums.information + 1e-9
        own_estimate = difficulty + sums.missed / information
        prior_mean = _group_means(own_estimate, information / (1 + information), group)[group]
        difficulty = (information * own_estimate + prior_mean) / (information + 1)
        # Adding one number to every θ and difficulty changes no chance, and the prior centres θ.
        difficulty -= ability.mean()
        ability -= ability.mean()

    share_right = sums.right / np.array(list(vocabulary.items.values()))
    columns = {"share_right": share_right, "difficulty": difficulty}
    return {
        name: dict(zip(items, values.round(DECIMALS).tolist(), strict=True))
        for name, values in columns.items()
    }


def merged(analyses: list[ItemAnalysis]) -> ItemAnalysis:
    """For an ensemble: each item's mean over the members that have it."""
    frames = [pd.DataFrame(analysis) for analysis in analyses if analysis]
    if not frames:
        return {}
    return pd.concat(frames).groupby(level=0).mean().round(DECIMALS).to_dict()


def _group_means(estimates: ndarray, weights: ndarray, group: ndarray) -> ndarray:
    """Weighted, and drawn toward the overall mean as by one more well-known item."""
    overall = np.average(estimates, weights=weights)
    return (np.bincount(group, weights * estimates) + overall) / (np.bincount(group, weights) + 1)
