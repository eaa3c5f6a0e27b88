"""Holds a fast path to its model: the same loss and gradients, or the same predictions."""

import copy
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepirt.data.batches import Batch
from deepirt.data.parts import Part
from deepirt.models.contract import OUTPUTS, Model, Prediction
from deepirt.models.layers import TagEmbedding

# Shares of the largest value. Float32 sums in another order differ by a tenth of these or less.
VALUE_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 1e-3
_NOISE = 1 << 16  # random numbers drawn for one weight; a longer one repeats them


class MismatchError(Exception):
    """Says what differs."""


class Descent(NamedTuple):
    loss: float
    gradients: Mapping[str, Tensor]  # by the weight's name, dense and on the CPU


def problem_with(proof: Callable[[], object]) -> str | None:
    """Runs a proof. Returns None if it holds, and otherwise why not, in a clause."""
    try:
        proof()
    except MismatchError as error:
        return str(error)
    except Exception as error:  # an edited model can break a fast path in any way
        first_line = str(error).strip().partition("\n")[0]
        return f"it fails with {type(error).__name__}: {first_line[:160]}"
    return None


def shaken(model: Model, sd: float = 0.1, seed: int = 0) -> Model:
    """A copy with noise on every weight, since one that starts at zero would hide what it does."""
    other = copy.deepcopy(model)
    rng = np.random.default_rng(seed)
    with torch.no_grad():
        for weight in other.parameters():
            noise = rng.standard_normal(min(weight.numel(), _NOISE), np.float32)
            weight.add_(torch.from_numpy(np.resize(noise, weight.shape)).to(weight), alpha=sd)
    return other


def sample_parts(windows: Part) -> list[Part]:
    """Two small batches of real answers: the start of the longest window, and of several."""
    longest = windows[[np.argmax(windows.stop - windows.start)]]
    return [_first_steps(longest, 200), _first_steps(windows.sample(8), 8)]


def _first_steps(part: Part, steps: int) -> Part:
    return Part(part.start, part.start, np.minimum(part.stop, part.start + steps))


def descent_of(model: Model, batch: Batch) -> Descent:
    """By `loss` and autograd. It leaves the model's tables dense, so pass a copy."""
    for module in model.modules():
        if isinstance(module, TagEmbedding):
            module.sparse = False
    model.zero_grad()
    with torch.enable_grad():
        loss = model.loss(batch)
        loss.backward()
    gradients = {}
    for name, weight in model.named_parameters():
        gradients[name] = torch.zeros(weight.shape) if weight.grad is None else weight.grad.cpu()
    model.zero_grad()
    return Descent(loss.item(), gradients)


def require_same_descent(found: Descent, expected: Descent) -> None:
    require_close("the loss", torch.tensor(found.loss), torch.tensor(expected.loss))
    for name, gradient in expected.gradients.items():
        what = f"the gradient of {name}"
        require_close(what, found.gradients[name], gradient, GRADIENT_TOLERANCE, floor=1e-3)


def require_same_prediction(found: Prediction, expected: Prediction) -> None:
    for name in OUTPUTS:
        ours = getattr(found, name)
        theirs = getattr(expected, name)
        if (ours is None) != (theirs is None):
            raise MismatchError(f"only one of it and `forward` gives the {name}")
        if theirs is not None:
            require_close(f"the {name}", ours, theirs)


def require_close(
    what: str, found: Tensor, expected: Tensor, tolerance: float = VALUE_TOLERANCE, floor: float = 1
) -> None:
    """Values smaller than `floor` are held to the same gap as values of that size."""
    if found.shape != expected.shape:
        raise MismatchError(f"{what} has another shape than by `forward`")
    if not expected.numel():
        return
    gap = float((found - expected).abs().max())
    scale = max(float(expected.abs().max()), floor)
    if not gap <= tolerance * scale:  # which NaN fails too
        raise MismatchError(f"{what} differs from `forward`'s by {gap:.2g}")
