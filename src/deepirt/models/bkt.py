"""BKT, standard and individualized (Yudelson 2016). The variants differ in how they are fitted."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number
from deepirt.models.classical import Classical
from deepirt.ops import bkt
from deepirt.ops.bkt import NAMES
from deepirt.ops.runtime.launch import array

BOUNDS = {
    "init": [0, 1],
    "learn": [0, 1],
    "guess": [0.001, 0.9],
    "slip": [0.001, 0.5],
    "forget": [0, 0.5],
}
NODES = {0: 1, 1: 15, 2: 9, 3: 5, 4: 4}  # Gauss-Hermite points an axis, by number of axes
AT_BOUND = 0.02  # of the range between the bounds


class BKT(Classical):
    """individual: the parameters that have a student part. groups: Gaussians those parts come from.

    A new student is a grid of candidates for their parts, reweighted after each answer.
    """

    nodes: Tensor
    prior: Tensor
    slope: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        individual: Sequence[str] = (),
        groups: int = 1,
        forget: bool = False,
        bounds: dict[str, Sequence[float]] | None = None,
    ) -> None:
        super().__init__(vocabulary)
        for name in individual:
            check_choice("A name in model.individual", name, NAMES[:4])
        check_count("model.groups", groups, 1, 2)
        check_choice("model.forget", forget, [True, False])
        self.individual = sorted({NAMES.index(name) for name in individual})
        self.groups, self.free, self.bounds = groups, 4 + forget, _bounds(bounds or {}, forget)
        self.offset = nn.Parameter(torch.zeros(vocabulary.size + 1, 5), requires_grad=False)
        self.register_buffer("slope", torch.ones_like(self.offset))
        self.set_students(np.zeros((groups, len(self.individual))), np.ones(groups) / groups)

    def set_students(self, means: ndarray, shares: ndarray) -> None:
        """Students' parts come from unit Gaussians at these means; `slope` scales them."""
        axes = len(self.individual)
        points, weights = np.polynomial.hermite_e.hermegauss(NODES[axes])
        grid = np.array(list(product(points, repeat=axes))).reshape(len(points) ** axes, axes)
        prior = np.outer(shares, np.prod(list(product(weights, repeat=axes)), axis=1)).ravel()
        nodes = np.zeros((1, 5, len(prior)), np.float32)
        nodes[0, self.individual] = np.concatenate([grid + mean for mean in means]).T
        self.register_buffer("nodes", torch.from_numpy(nodes))
        self.register_buffer("prior", torch.tensor(prior / prior.sum(), dtype=torch.float32))

    def fresh(self, students: int) -> list[ndarray]:
        unknowns = np.zeros((students, len(self.offset), len(self.prior)), np.float32)
        return [unknowns, array(self.prior)[None].repeat(students, 0)]

    def follow(self, steps: Any, bags: Any, state: Sequence[ndarray], learns: bool) -> list[Any]:
        return self._follow(array(self.nodes), steps, bags, *state, learns)

    def follow_known(self, parts: ndarray, steps: Any, bags: Any) -> list[Any]:
        """As `follow`, for students whose parts [students, 5] are known."""
        nodes, size = np.ascontiguousarray(parts[:, :, None], np.float32), len(parts)
        state = np.zeros((size, len(self.offset), 1), np.float32), np.ones((size, 1), np.float32)
        return self._follow(nodes, steps, bags, *state, True)

    def _follow(self, nodes: ndarray, *given: Any) -> list[Any]:
        tables = array(self.offset), array(self.slope), nodes, self.bounds
        right, wrong, mastery = bkt.follow(*tables, *given)
        return [np.log(right / wrong), None, None, mastery / (right + wrong)]

    def tag_values(self) -> dict[str, Any]:
        values = bkt.parameters(array(self.offset), self.bounds)[: self.free]
        share = self.offset[:, : self.free].sigmoid()
        stuck = (torch.minimum(share, 1 - share) < AT_BOUND).tolist()
        named = [
            " ".join(name for name, at in zip(NAMES, row, strict=False) if at) for row in stuck
        ]
        return dict(zip(NAMES, torch.from_numpy(values), strict=False)) | {"at_bound": named}

    def count_parameters(self) -> int:
        return self.vocabulary.size * self.free


def _bounds(given: dict[str, Any], forget: bool) -> ndarray:
    for name, pair in given.items():
        check_choice("A key of model.bounds", name, NAMES)
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise DeepIRTError(f"model.bounds.{name} is {pair!r}; write it as [lowest,highest].")
        for end in pair:
            check_number(f"model.bounds.{name}", end)
        if not pair[0] <= pair[1] <= 1:
            raise DeepIRTError(f"model.bounds.{name} must rise, from 0 at least to 1 at most.")
    bounds = np.array(
        list((BOUNDS | given | ({} if forget else {"forget": [0, 0]})).values()), "f4"
    )
    bounds[2:4] = bounds[2:4].clip(1e-6, 1 - 1e-6)  # so that no answer is impossible
    bounds[2, 1] = min(bounds[2, 1], 1 - bkt.GAP - bounds[3, 0])
    if bounds[2, 0] > bounds[2, 1]:
        raise DeepIRTError(
            "Guess + slip must stay below 1. Lower the least of model.bounds.guess or slip."
        )
    return bounds
