import numpy as np
import pytest
import torch
from sklearn import metrics

from deepirt.training.lightning.metrics import EXACT, Validation


@pytest.mark.parametrize("decimals", [0, 6], ids=["ties", "distinct"])
@pytest.mark.parametrize("answers", [EXACT, EXACT + 1], ids=["kept", "binned"])
def test_batches_of_counted_answers_score_as_in_scikit_learn(decimals, answers):
    rng, validation = np.random.default_rng(0), Validation(answers)
    logit = rng.normal(0, 2, 30_000).round(decimals).astype(np.float32)
    chance = 1 / (1 + np.exp(-logit.astype(float)))
    correct, counted = rng.random(len(logit)) < chance, rng.random(len(logit)) < 0.7
    for batch in zip(*(torch.from_numpy(x).split(7000) for x in (logit, correct, counted))):  # noqa: B905
        validation.update(*batch)
    correct, chance = correct[counted], chance[counted]
    expected = {
        "val_loss": metrics.log_loss(correct, chance),
        "val_auc": metrics.roc_auc_score(correct, chance),
        "val_accuracy": metrics.accuracy_score(correct, chance > 0.5),
    }
    assert validation.compute() == pytest.approx(expected, abs=1e-6)
