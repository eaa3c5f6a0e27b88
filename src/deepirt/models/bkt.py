"""BKT, standard and individualized (Yudelson 2016). The variants differ in how they are fitted.

A student knows a skill or does not. With L the chance that they do, which starts at `init`:

    P(right)           = L (1 − slip) + (1 − L) guess
    L given the answer = L (1 − slip) / P(right)  if it is right,  L slip / P(wrong)  if not
    the next L         = that × (1 − forget) + (1 − that) × learn

Each of those five parameters is, for one skill and one student,

    lowest + (highest − lowest) × sigmoid(offset[skill] + slope[skill] × the student's part).

In standard BKT every part is 0. Otherwise a new student is a grid of candidates for their parts.
Each candidate has its own L, each answer reweights them by the chance that they gave it, and the
prediction is their weighted mean. A question with several skills gets the mean over those.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number
from deepirt.models.classical import Classical, Estimates, Steps, Tags
from deepirt.ops import bkt
from deepirt.ops.bkt import NAMES
from deepirt.ops.runtime.launch import array

INIT, LEARN, GUESS, SLIP, FORGET = range(len(NAMES))
LOWEST, HIGHEST = range(2)
# For a parameter that `bounds` leaves out. Saved models rely on these; the defaults are in conf/.
WIDE_BOUNDS = {
    "init": [0, 1],
    "learn": [0, 1],
    "guess": [0.001, 0.9],
    "slip": [0.001, 0.5],
    "forget": [0, 0.5],
}
POINTS = {0: 1, 1: 15, 2: 9, 3: 5, 4: 4}  # of the grid along each part, by the number of parts
AT_BOUND = 0.02  # of the range between the bounds
# A skill tells nothing if knowing it explains less than this share of the variance of an answer,
# on each of a student's first so many. A right answer and a wrong one then leave predictions
# that are less than 2 points apart.
LEAST_EXPLAINED = 0.02
FIRST_ANSWERS = 20


class BKT(Classical):
    """Bayesian knowledge tracing.

    Args:
        vocabulary: the skills.
        individual: which of init, learn, guess and slip have a student part.
        groups: how many Gaussians those parts come from: 1 or 2.
        forget: whether a known skill can be lost.
        bounds: each parameter's [lowest, highest].
    """

    slope: Tensor  # [skills + 1, 5], as is `offset`
    nodes: Tensor  # [1, 5, candidates]: each candidate's parts
    prior: Tensor  # [candidates]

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
            check_choice("A name in model.individual", name, NAMES[:FORGET])
        check_count("model.groups", groups, 1, 2)
        check_choice("model.forget", forget, [True, False])
        self.individual = sorted({NAMES.index(name) for name in individual})
        self.groups = groups
        self.free = len(NAMES) if forget else FORGET  # the first so many parameters are fitted
        self.bounds = _bounds(bounds or {}, forget)
        offset = torch.zeros(vocabulary.size + 1, len(NAMES))
        self.offset = nn.Parameter(offset, requires_grad=False)
        self.register_buffer("slope", torch.ones_like(offset))
        self.set_students(np.zeros((groups, len(self.individual))), np.ones(groups) / groups)

    def set_students(self, means: ndarray, shares: ndarray) -> None:
        """Lays out the candidates, as a Gauss-Hermite grid around each group's mean.

        Args:
            means: [groups, parts]. Each group is a unit Gaussian, which `slope` scales.
            shares: [groups], the share of students in each.
        """
        parts = len(self.individual)
        points, weights = np.polynomial.hermite_e.hermegauss(POINTS[parts])
        grid = np.array(list(product(points, repeat=parts))).reshape(len(points) ** parts, parts)
        grid_weights = np.prod(list(product(weights, repeat=parts)), axis=1)
        prior = np.outer(shares, grid_weights).ravel()
        nodes = np.zeros((1, len(NAMES), len(prior)), np.float32)
        nodes[0, self.individual] = np.concatenate([grid + mean for mean in means]).T
        self.register_buffer("nodes", torch.from_numpy(nodes))
        self.register_buffer("prior", torch.tensor(prior / prior.sum(), dtype=torch.float32))

    def fresh(self, students: int) -> list[ndarray]:
        # 1 − L for each skill and candidate, where 0 marks a skill not yet met.
        unknown = np.zeros((students, len(self.offset), len(self.prior)), np.float32)
        belief = array(self.prior)[None].repeat(students, 0)  # each candidate's weight
        return [unknown, belief]

    def follow(self, steps: Steps, tags: Tags, state: Sequence[ndarray], learns: bool) -> Estimates:
        return self._filter(array(self.nodes), steps, tags, state, learns)

    def follow_known(self, parts: ndarray, steps: Steps, tags: Tags) -> Estimates:
        """As `follow`, for new students whose parts [students, 5] are known: one candidate each."""
        nodes = np.ascontiguousarray(parts[:, :, None], np.float32)
        unknown = np.zeros((len(parts), len(self.offset), 1), np.float32)
        belief = np.ones((len(parts), 1), np.float32)
        return self._filter(nodes, steps, tags, [unknown, belief], learns=True)

    def _filter(
        self, nodes: ndarray, steps: Steps, tags: Tags, state: Sequence[ndarray], learns: bool
    ) -> Estimates:
        """The equations above, for each candidate and step."""
        unknown, belief = state
        offset = array(self.offset)
        slope = array(self.slope)
        right, wrong, known = bkt.follow(
            offset, slope, nodes, self.bounds, tuple(steps), tags, unknown, belief, learns
        )
        return Estimates(logit=np.log(right / wrong), mastery=known / (right + wrong))

    def tag_values(self) -> dict[str, Any]:
        """The parameters for a student whose parts are 0, and what is amiss with them."""
        fitted = NAMES[: self.free]
        parameters = bkt.parameters(array(self.offset), self.bounds)
        values: dict[str, Any] = dict(zip(fitted, parameters[: self.free], strict=True))
        share = array(self.offset[:, : self.free].sigmoid())  # of the way from lowest to highest
        at_bound = np.minimum(share, 1 - share) < AT_BOUND
        values["at_bound"] = [" ".join(np.compress(row, fitted)) for row in at_bound]
        values["tells_nothing"] = _variance_explained(parameters) < LEAST_EXPLAINED
        return values

    def count_parameters(self) -> int:
        return self.vocabulary.size * self.free


def _variance_explained(parameters: ndarray) -> ndarray:
    """For each skill, on its most telling answer. `parameters` is [5, skills].

    It is near 0 if guess + slip is near 1, or if all students know the skill or none ever does.
    """
    known, learn, guess, slip, forget = parameters.astype(np.float64)
    most = np.zeros_like(known)
    for _ in range(FIRST_ANSWERS):
        right = known * (1 - slip) + (1 - known) * guess
        explained = (1 - slip - guess) ** 2 * known * (1 - known)
        most = np.maximum(most, explained / (right * (1 - right)))
        known = known * (1 - forget) + (1 - known) * learn
    return most


def _bounds(given: dict[str, Any], forget: bool) -> ndarray:
    """[5, 2]: each parameter's lowest and highest."""
    for name, pair in given.items():
        check_choice("A key of model.bounds", name, NAMES)
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise DeepIRTError(f"model.bounds.{name} is {pair!r}; write it as [lowest,highest].")
        for end in pair:
            check_number(f"model.bounds.{name}", end)
        if not pair[LOWEST] <= pair[HIGHEST] <= 1:
            raise DeepIRTError(f"model.bounds.{name} must rise, from 0 at least to 1 at most.")
    bounds = np.array([given.get(name, WIDE_BOUNDS[name]) for name in NAMES], np.float32)
    if not forget:
        bounds[FORGET] = 0
    bounds[[GUESS, SLIP]] = bounds[[GUESS, SLIP]].clip(1e-6, 1 - 1e-6)  # no answer is impossible
    # Guess + slip stays below 1, so that knowing a skill always helps.
    bounds[GUESS, HIGHEST] = min(bounds[GUESS, HIGHEST], 1 - bkt.GAP - bounds[SLIP, LOWEST])
    if bounds[GUESS, LOWEST] > bounds[GUESS, HIGHEST]:
        raise DeepIRTError(
            "Guess + slip must stay below 1. Lower the least of model.bounds.guess or slip."
        )
    return bounds
