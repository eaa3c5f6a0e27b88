"""Each epoch's validation scores, in a fixed amount of memory and summed over ranks."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import Metric

BINS = 1 << 16  # of probability; the AUC takes two answers in one bin as a tie


class Validation(Metric):
    counts: Tensor  # wrong and right answers, by bin
    loss: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("counts", torch.zeros(2 * BINS, dtype=torch.int64), "sum")
        self.add_state("loss", torch.zeros(()), "sum")

    def update(self, logit: Tensor, correct: Tensor, counted: Tensor) -> None:
        logit = logit.float()
        place = (logit.sigmoid() * BINS).ceil().long().clamp(1, BINS) - 1
        self.counts.index_add_(0, place + BINS * correct.long(), counted.long())
        loss = F.binary_cross_entropy_with_logits(logit, correct.float(), reduction="none")
        self.loss += (loss * counted).sum()

    def compute(self) -> dict[str, float]:
        wrong, right = self.counts.cpu().double().view(2, BINS)
        pairs, answers = wrong.sum() * right.sum(), wrong.sum() + right.sum()
        return {
            "val_loss": float(self.loss.cpu() / answers),
            "val_auc": float(right @ (wrong.cumsum(0) - wrong / 2) / pairs.clamp(min=1)),
            "val_accuracy": float((wrong[: BINS // 2].sum() + right[BINS // 2 :].sum()) / answers),
        }
