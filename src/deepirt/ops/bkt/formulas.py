"""BKT's parameters and its update, for a vector of chains or of candidate students at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.simd import above, sigmoid, splat

NAMES = ("init", "learn", "guess", "slip", "forget")
INIT, LEARN, GUESS, SLIP, FORGET = range(5)
GAP = np.float32(1e-3)  # guess + slip stays this far below 1
FLOOR = np.float32(1e-30)  # no state is ever ruled out for good, and no number is denormal


class ByParameter(NamedTuple):
    """A vector for each parameter."""

    init: Any
    learn: Any
    guess: Any
    slip: Any
    forget: Any


class Stretched(NamedTuple):
    values: ByParameter
    by_logit: ByParameter  # each one's derivative by its own logit
    slip_by_guess: Any  # not zero where guess lowers slip's upper bound


@kernel
def _stretch(logit: Any, low: Any, high: Any) -> Any:
    """A parameter, and its derivative by the logit."""
    share = sigmoid(logit)
    return low + (high - low) * share, (high - low) * share * (1 - share)


@kernel
def stretch(logits: ByParameter, bounds: ndarray) -> Stretched:
    """Each logit's sigmoid, stretched over that parameter's row of bounds [5, 2]."""
    init, by_init = _stretch(logits.init, bounds[INIT, 0], bounds[INIT, 1])
    learn, by_learn = _stretch(logits.learn, bounds[LEARN, 0], bounds[LEARN, 1])
    guess, by_guess = _stretch(logits.guess, bounds[GUESS, 0], bounds[GUESS, 1])
    forget, by_forget = _stretch(logits.forget, bounds[FORGET, 0], bounds[FORGET, 1])
    room = 1 - GAP - guess
    lowered = above(splat(bounds[SLIP, 1]), room)
    highest = lowered * room + (1 - lowered) * bounds[SLIP, 1]
    slip, by_slip = _stretch(logits.slip, bounds[SLIP, 0], highest)
    return Stretched(
        ByParameter(init, learn, guess, slip, forget),
        ByParameter(by_init, by_learn, by_guess, by_slip, by_forget),
        0 - lowered * sigmoid(logits.slip),
    )


class Observed(NamedTuple):
    chance: Any  # of the answer
    scale: Any  # 1 / chance
    was_known: Any  # the posterior
    was_unknown: Any
    known: Any  # the prior at the next step
    unknown: Any


@kernel
def observe(
    known: Any, unknown: Any, if_known: Any, if_unknown: Any, learn: Any, forget: Any
) -> Observed:
    """Bayes' rule for an answer with these chances in each state, and then the transition.

    Both states are carried, because 1 − known would round a small chance of ignorance to zero.
    """
    chance = known * if_known + unknown * if_unknown
    scale = 1 / chance
    was_known = known * if_known * scale
    was_unknown = unknown * if_unknown * scale
    known = was_known * (1 - forget) + was_unknown * learn
    unknown = was_unknown * (1 - learn) + was_known * forget + FLOOR
    return Observed(chance, scale, was_known, was_unknown, known, unknown)
