"""The fused step of DKVMN and Deep-IRT."""

from typing import Any

import numpy as np
import torch

from deepirt.fast.fused.layout import Fused, FusedBatch, whole_vectors
from deepirt.ops import memory_step
from deepirt.ops.adam import Gradient
from deepirt.ops.memory_step import dkvmn
from deepirt.ops.memory_step.arrays import Link


class FusedMemory(Fused):
    """For a model with `keys`, a memory as its `backbone`, and a `head` with or without IRT."""

    def __init__(self, model: Any) -> None:
        memory = model.backbone
        head = model.head
        _, slots, d_v = memory.first.shape
        d_k, features = head.from_key.shape
        self.slots = slots
        self.question_width = slots + 1 + features
        self.answer_width = 2 * whole_vectors(d_v)
        shapes = [
            (d_k + 1, self.question_width),  # key to [attention | difficulty | features]
            (d_v + 1, 2 * d_v),  # value to [erase | add]
            (slots, d_v),  # the first memory
            (d_v + 2, features),  # the head, as `follow_students` takes it
        ]
        tables = [model.keys.weight, memory.values.weight]
        super().__init__(shapes, tables, work=d_v * (4 * slots + features))

        key, value, first, out = map(torch.from_numpy, self.layers)
        self.pairs = [
            (memory.keys, key[:-1, :slots]),
            (head.from_key, key[:-1, slots + 1 :]),
            (head.bias, key[-1, slots + 1 :]),
            (memory.erase.weight, value[:-1, :d_v]),
            (memory.erase.bias, value[-1, :d_v]),
            (memory.add.weight, value[:-1, d_v:]),
            (memory.add.bias, value[-1, d_v:]),
            (memory.first, first[None]),
            (head.from_read, out[:-2]),
            (head.readout, out[-2]),
            (head.readout_bias, out[-1, :1]),
        ]
        is_irt = hasattr(head, "difficulty_weight")
        if is_irt:
            self.pairs.append((head.difficulty_weight, key[:-1, slots]))
            self.pairs.append((head.difficulty_bias, key[-1:, slots]))
        self.link = Link(
            ability_scale=np.float32(head.scale if is_irt else 1),
            ability_tanh=np.float32(is_irt and head.ability_tanh),
            difficulty_scale=np.float32(is_irt),
            difficulty_tanh=np.float32(True),
        )

    def gradients(self, batch: FusedBatch) -> tuple[float, list[Gradient]]:
        threads = self.begin(batch)
        key_bags, value_bags = batch.bags
        keys = self.projection(0, key_bags)
        values = self.projection(1, value_bags)
        questions = self.table("questions", len(keys.x), self.question_width)
        answers = self.table("answers", len(values.x), self.answer_width)
        _, _, first, head = self.weights
        losses = np.empty(threads)

        dkvmn.make_tables(threads, keys, questions, values, answers, self.slots)
        memory_step.follow_students(
            threads, batch.steps, questions, answers, first, head, self.link, losses
        )
        dkvmn.tables_back(threads, keys, questions, values, answers, self.slots)

        key_table, value_table = self.tables
        return losses.sum(), [
            self.flat_gradient(),
            Gradient(key_table, key_bags.gradient_of_rows(keys.x), key_bags.rows),
            Gradient(value_table, value_bags.gradient_of_rows(values.x), value_bags.rows),
        ]
