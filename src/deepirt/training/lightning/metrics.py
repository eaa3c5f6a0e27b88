"""Each epoch's validation scores, in bounded memory and summed over ranks."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from deepirt.inference import scores

EXACT = 1_000_000  # answers that are kept for an exact AUC; more are counted in bins
BINS = 1 << 16  # of probability; two answers in one bin are a tie


class Validation(Metric):
    counts: Tensor  # wrong and right answers, by bin
    loss: Tensor
    logits: Any
    labels: Any

    def __init__(self, answers: int) -> None:
        super().__init__()
        self.exact = answers <= EXACT
        self.bins = 2 if self.exact else BINS
        self.add_state("counts", torch.zeros(2 * self.bins, dtype=torch.int64), "sum")
        self.add_state("loss", torch.zeros(()), "sum")
        if self.exact:
            self.add_state("logits", [], "cat")
            self.add_state("labels", [], "cat")

    def update(self, logit: Tensor, correct: Tensor, counted: Tensor) -> None:
        logit = logit.float()
        place = (logit.sigmoid() * self.bins).ceil().long().clamp(1, self.bins) - 1
        self.counts.index_add_(0, place + self.bins * correct.long(), counted.long())
        loss = F.binary_cross_entropy_with_logits(logit, correct.float(), reduction="none")
        self.loss += (loss * counted).sum()
        if self.exact:  # history is neither right nor wrong: dropping it would wait for a GPU
            self.logits.append(logit)
            self.labels.append(correct.to(torch.int8).where(counted, -1))

    def compute(self) -> dict[str, float]:
        wrong, right = self.counts.cpu().double().view(2, self.bins)
        answers = wrong.sum() + right.sum()
        half = self.bins // 2
        if self.exact:
            logits = dim_zero_cat(self.logits).cpu().numpy()
            auc = scores.auc(logits, dim_zero_cat(self.labels).cpu().numpy())
        else:
            wrong_below = wrong.cumsum(0) - wrong / 2
            auc = float(right @ wrong_below / (wrong.sum() * right.sum()).clamp(1))
        return {
            "val_loss": float(self.loss.cpu() / answers),
            "val_auc": auc or 0.0,
            "val_accuracy": float((wrong[:half].sum() + right[half:].sum()) / answers),
        }
