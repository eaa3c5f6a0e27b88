"""What the passes of the fused step take. Each thread sums gradients in a copy of its own."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray


class Weight(NamedTuple):
    values: ndarray  # [rows, columns]
    gradients: ndarray  # [threads, rows, columns]


class Table(NamedTuple):
    """A row for each distinct question or answer in a batch.

    A question's row is [N attention weights | difficulty | F features]. An answer's row is
    [erase | add], each widened to whole vectors.
    """

    values: ndarray  # [rows, columns]
    gradients: ndarray  # [threads, rows, columns], meaningless where not `used`
    used: ndarray  # [threads, rows]


class Projection(NamedTuple):
    """Bags of tags, embedded and passed through a layer.

    Bag b holds the entries from offsets[b] up to offsets[b + 1].
    """

    embeddings: ndarray  # [tags + 1, k]
    tag: ndarray  # [entries]
    share: ndarray  # [entries]
    offsets: ndarray  # [bags + 1]
    x: ndarray  # [bags, k]: the layer's input, and after the backward pass its gradient
    layer: ndarray  # [k + 1, n]: the last row is the bias
    d_layers: ndarray  # [threads, k + 1, n]


class Steps(NamedTuple):
    """A batch, with its students in the order of their threads."""

    question: ndarray  # [steps], into the questions' table
    answer: ndarray  # [steps], into the answers' table
    correct: ndarray  # [steps]
    offsets: ndarray  # [students + 1], into the steps
    bounds: ndarray  # [threads + 1], into the students


class Link(NamedTuple):
    """logit = ability_scale × θ − difficulty_scale × β, each through a tanh if its flag is 1."""

    ability_scale: np.float32
    ability_tanh: np.float32
    difficulty_scale: np.float32
    difficulty_tanh: np.float32
