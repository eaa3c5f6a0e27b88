"""Gradient-boosted trees on the history features, by LightGBM.

logit = the sum of the trees − the question's difficulty. A tree may hold any share of the
difficulty too, so the model shows neither an ability nor a difficulty.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from deepirt.data.batches import Bags, Batch
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError
from deepirt.models.contract import Known, Prediction, State, reshaped
from deepirt.models.history import HistoryModel, Seen
from deepirt.ops.runtime.launch import array


class GBM(HistoryModel):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.trees = ""  # in LightGBM's text format
        self.booster: Any = None

    def predict(self, seen: Seen) -> Prediction:
        logit = -seen.difficulty
        if self.booster is not None:
            threads = torch.get_num_threads() if len(logit) > 1 else 1
            added = self.booster.predict(array(seen.features), raw_score=True, num_threads=threads)
            logit = logit + torch.from_numpy(added).float()
        return Prediction(logit, seen.state)

    def forward(self, batch: Batch, state: State | None = None) -> Prediction:
        return self.predict(self.follow(batch, state))

    def ask(
        self, questions: Bags, state: State | None = None, inputs: Known | None = None
    ) -> Prediction:
        asked = self.predict(self.peek(questions, state, inputs or {}))
        return reshaped(asked, -1, questions.size)

    def set_trees(self, trees: str) -> None:
        self.trees = trees
        self.booster = import_lightgbm().Booster(model_str=trees) if trees else None

    def get_extra_state(self) -> Tensor:
        """The trees' text as bytes, which are saved with the other tensors."""
        return torch.from_numpy(np.frombuffer(self.trees.encode(), np.uint8).copy())

    def set_extra_state(self, state: Tensor) -> None:
        self.set_trees(array(state).tobytes().decode())

    def count_parameters(self) -> int:
        """The trees' leaves."""
        lines = [line for line in self.trees.splitlines() if line.startswith("num_leaves=")]
        return sum(int(line.partition("=")[2]) for line in lines)


def import_lightgbm() -> Any:
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise DeepIRTError(
            f"gbm needs LightGBM, which does not load ({str(error)[:160]}). Run `pip install "
            "lightgbm`; on macOS it also needs `brew install libomp`."
        ) from error
    return lightgbm
