"""What monotonicity costs: python benchmarks/guarantee.py

The monotone model beside the same model set free, on the validation students of two folds.
"""

from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from torch import Tensor

import deepirt
from common import header, row
from deepirt.cli.config import CONF
from deepirt.models.layers import Dense
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.ops.dense import dense
from deepirt.ops.memory import memory_scan

SETS = ["assist2015", "statics2011", "synthetic", "fsai", "assist2009"]


class Free(MonotoneIRT):
    """Each write learns where it moves the cells to, and weights may be negative."""

    def __init__(self, vocabulary: Any, **arguments: Any) -> None:
        super().__init__(vocabulary, **arguments)
        self.target = Dense(self.keys.weight.shape[1], 2 * self.sizes[2], "tanh")
        with torch.no_grad():  # it starts close to the monotone model
            self.target.bias += torch.tensor([-1.5, 1.5]).repeat_interleave(self.sizes[2])
            self.from_read.abs_(), self.readout.abs_()

    def forward(self, batch: deepirt.Batch, state: Any = None) -> deepirt.Prediction:
        weight, bias, difficulty, gates, _ = self.tables(batch.questions)
        erase = gates.flatten(0, 1)
        answer = 2 * batch.question + batch.correct.long()
        add: Tensor = erase * self.target(self.keys(batch.questions)).view(erase.shape)
        given = self.memory(state), batch.question, answer, batch.offsets
        reads, memory = memory_scan(weight, erase, add, *given)
        unit = dense(reads, self.from_read, bias, "tanh", batch.question, self.readout)
        offset = bias.tanh() @ self.readout + difficulty
        return deepirt.Prediction(unit - offset[batch.question], (memory,))


def auc(data: str, free: bool, fold: int) -> float:
    settings: dict[str, Any] = {
        "data": data,
        "data.fold": fold,
        "refit": False,
        "score_test": False,
    }
    if (CONF / f"experiment/tuned/{data}_monotone_irt.yaml").exists():
        settings["experiment"] = f"tuned/{data}_monotone_irt"
    settings |= {"trainer.enable_progress_bar": False} | (
        {"model._target_": "guarantee.Free"} if free else {}
    )
    return 100 * deepirt.fit(None, "monotone_irt", settings).metrics["val"]["auc"]


def main() -> None:
    jobs = (
        delayed(auc)(data, free, fold) for data in SETS for free in (False, True) for fold in (0, 1)
    )
    found = np.reshape(Parallel(n_jobs=-1, batch_size=1)(jobs), (len(SETS), 2, 2)).mean(2)
    header("validation AUC", "monotone", "free", "cost")
    for data, (bound, free) in zip(SETS, found, strict=True):
        row(data, f"{bound:.2f}", f"{free:.2f}", f"{free - bound:+.2f}")


if __name__ == "__main__":
    main()
