"""The fused step of the monotone model."""

from typing import Any

import numpy as np
import torch

from deepirt.fast.fused.layout import Fused, FusedBatch, whole_vectors
from deepirt.ops import memory_step
from deepirt.ops.adam import Gradient
from deepirt.ops.memory_step import monotone
from deepirt.ops.memory_step.arrays import Link, Weight
from deepirt.ops.runtime.launch import array, empty

LINK = Link(
    ability_scale=np.float32(1),
    ability_tanh=np.float32(False),
    difficulty_scale=np.float32(1),
    difficulty_tanh=np.float32(False),
)


class FusedMonotone(Fused):
    def __init__(self, model: Any) -> None:
        slots, features, d, _ = model.sizes
        d_k = model.keys.weight.shape[1]
        self.slots = slots
        self.gate_column = slots + 1 + features
        self.question_width = self.gate_column + 2 * d
        self.answer_width = 2 * whole_vectors(d)
        shapes = [
            (d_k + 1, self.question_width),  # key to [attention | unused | features | gates]
            (d + 2, features),  # the head, as `follow_students` takes it
        ]
        super().__init__(shapes, [model.keys.weight], work=d * (4 * slots + features))

        layer, out = map(torch.from_numpy, self.layers)
        self.pairs = [
            (model.from_read, out[:-2]),
            (model.readout, out[-2]),
            (model.easiness, out[-1, :1]),
        ]
        # The model's layer has no column for difficulty, so it is copied around that one.
        weight = model.layer.weight.detach()
        bias = model.layer.bias.detach()
        self.pairs += [
            (weight[:, :slots], layer[:-1, :slots]),
            (weight[:, slots:], layer[:-1, slots + 1 :]),
            (bias[:slots], layer[-1, :slots]),
            (bias[slots:], layer[-1, slots + 1 :]),
        ]
        self.first = np.zeros((slots, d), np.float32)
        self.difficulty_scale = float(model.difficulty_scale)
        self.per_answer = array(model.shrink.per_answer)
        self.prior = monotone.Prior(array(model.shrink.precisions), len(model.vocabulary.item_tags))

    def gradients(self, batch: FusedBatch) -> tuple[float, list[Gradient]]:
        threads = self.begin(batch)
        (bags,) = batch.bags
        question = batch.steps.question
        steps = batch.steps._replace(answer=2 * question + batch.steps.correct.astype(np.int64))
        keys = self.projection(0, bags)
        questions = self.table("questions", len(keys.x), self.question_width)
        answers = self.table("answers", 2 * len(keys.x), self.answer_width)
        first = Weight(self.first, empty(threads, *self.first.shape))  # fixed: its gradient is lost
        losses = np.empty(threads)

        keys.layer[0, : self.gate_column] = 0  # the key's difficulty steers the gates only
        signed_head, d_heads = self.weights[1]
        signs = np.sign(signed_head)  # the model uses the head's absolute values
        signs[-1] = 1  # but the last row is the bias, which may be negative
        head = Weight(signed_head * signs, d_heads)

        scale = self.difficulty_scale
        monotone.make_tables(threads, keys, questions, answers, head, self.slots, scale)
        memory_step.follow_students(threads, steps, questions, answers, first, head, LINK, losses)
        monotone.tables_back(threads, keys, questions, answers, head, self.slots, scale)
        d_heads *= signs
        keys.d_layers[:, 0, : self.gate_column] = 0

        rows = bags.rows
        d_rows = bags.gradient_of_rows(keys.x)
        shares = monotone.shares_of_prior(question, bags.offsets, bags.place, rows, self.per_answer)
        monotone.shrink(threads, keys.embeddings, self.prior, shares, rows, d_rows, losses)
        return losses.sum(), [self.flat_gradient(), Gradient(self.tables[0], d_rows, rows)]
