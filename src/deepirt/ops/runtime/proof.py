"""Holds each Triton kernel to its reference, on the user's own GPU, before it is used."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepirt.ops.runtime.dispatch import short_cause

# Of the largest value in each result. It admits TF32 products, and no error of 1%.
RELATIVE_TOLERANCE = 2e-3
ABSOLUTE_TOLERANCE = 1e-6  # for results that are all zeros


class Variant(NamedTuple):
    """What Triton compiles a kernel anew for."""

    device: torch.device
    sizes: tuple[Any, ...]
    trains: bool
    deterministic: bool


@dataclass
class ProvenKernel:
    """An operation that runs its `kernel` where that has proved right, and else its `reference`.

    name: of the operation, for the warning.
    example: example(random generator, *sizes) gives small arguments, with arrays for tensors.
    """

    name: str
    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    example: Callable[..., Sequence[Any]]
    proven: set[Variant] = field(default_factory=set)
    failed: set[torch.device] = field(default_factory=set)

    def __call__(self, sizes: tuple[Any, ...], *args: Any) -> Any:
        """The operation on `args`. `sizes` is all that the kernel specialises on."""
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        variant = Variant(
            device=tensors[0].device,
            sizes=sizes,
            trains=torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors),
            deterministic=torch.are_deterministic_algorithms_enabled(),
        )
        if self._is_proven(variant):
            return self.kernel(*(_as_proven(arg, variant.trains) for arg in args))
        return self.reference(*args)

    def _is_proven(self, variant: Variant) -> bool:
        if variant.device in self.failed:
            return False
        if variant in self.proven or variant.device.type == "meta":  # meta tensors hold no values
            return True
        if _is_capturing(variant.device):  # a proof would be recorded into the graph
            return False
        try:
            problem = self._disagreement(variant)
        except Exception as error:  # importing, compiling and launching each fail in their own ways
            problem = f"failed ({short_cause(error)})"
        if problem is None:
            self.proven.add(variant)
            return True
        self.failed.add(variant.device)  # one wrong variant casts doubt on the others
        logging.getLogger("deepirt").warning(
            f"The Triton kernel for {self.name} {problem} on {variant.device}, "
            "so plain torch is used instead, which is slower."
        )
        return False

    def _disagreement(self, variant: Variant) -> str | None:
        example = self.example(np.random.default_rng(0), *variant.sizes)
        with (  # set aside all that the caller is in the midst of
            torch.inference_mode(False),
            torch.set_grad_enabled(variant.trains),
            torch.autocast(variant.device.type, enabled=False),
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach),
        ):
            found = _results(self.kernel, example, variant, torch.float32)
            expected = _results(self.reference, example, variant, torch.float64)
            for name, want in expected.items():
                error = (found[name] - want).abs().max()
                allowed = RELATIVE_TOLERANCE * want.abs().max() + ABSOLUTE_TOLERANCE
                if not error <= allowed:  # so written that NaN fails
                    return f"disagrees with its reference in {name}"
        return None


def _is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def _as_proven(arg: Any, trains: bool) -> Any:
    """An argument of the type that the proof used, so that Triton takes the same code."""
    if not isinstance(arg, Tensor):
        return arg
    if not arg.is_floating_point():
        return arg.long()
    return arg.float() if trains else arg.detach().float()


def _results(
    function: Callable[..., Any], example: Sequence[Any], variant: Variant, dtype: torch.dtype
) -> dict[str, Tensor]:
    """Every output and, in training, the gradient of a random mix of them by every input."""
    args = [_as_tensor(arg, variant, dtype) for arg in example]
    outputs = function(*args)
    if isinstance(outputs, Tensor):
        outputs = (outputs,)
    results = {f"output {n}": output for n, output in enumerate(outputs, 1)}
    if not variant.trains:
        return results
    rng = np.random.default_rng(1)
    inputs = {n: arg for n, arg in enumerate(args, 1) if getattr(arg, "requires_grad", False)}
    d_outputs = [torch.from_numpy(rng.normal(size=output.shape)).to(output) for output in outputs]
    gradients = torch.autograd.grad(outputs, list(inputs.values()), d_outputs)
    for n, gradient in zip(inputs, gradients, strict=True):
        results[f"the gradient of input {n}"] = gradient
    return results


def _as_tensor(arg: Any, variant: Variant, dtype: torch.dtype) -> Any:
    if not isinstance(arg, np.ndarray):
        return arg
    if arg.dtype.kind != "f":
        return torch.tensor(arg, dtype=torch.int64, device=variant.device)
    return torch.tensor(arg, dtype=dtype, device=variant.device, requires_grad=variant.trains)
