"""From a torch module to ONNX, by recording one run of it.

This takes torch's tracing exporter. The newer one cannot follow the operations' references, which
loop over as many steps as the batch's offsets say.
"""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from deepirt.fast.proof import MismatchError

OPSET = 20
OUTPUTS = ["p_correct", "next_state"]
_ANY_LENGTH = ("state", "skills", "next_state")
_READERS = ("numpy", "__array__", "tolist", "item", "__bool__", "__int__", "__float__", "__index__")


class Require(nn.Module):
    """Passes a value on if a condition holds throughout.

    ONNX has no assertion, so otherwise this indexes out of bounds, which a runtime refuses.
    """

    def forward(self, value: Tensor, holds: Tensor) -> Tensor:
        failures = (~holds).sum(0, keepdim=True)
        return value + torch.zeros(1, dtype=value.dtype).index_select(0, failures)


class ValueWatch(TorchFunctionMode):
    """Refuses code that reads, in Python, a value that comes from the watched tensors.

    A trace would keep that one value for good, and a proof might never meet another.
    """

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.watched: dict[int, Tensor] = {}  # kept alive, so that no id is used again
        self.add(tensors)

    def add(self, tensors: Iterable[Tensor]) -> None:
        self.watched |= {id(tensor): tensor for tensor in tensors}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        is_watched = any(id(x) in self.watched for x in _tensors_in([args, [*kwargs.values()]]))
        if is_watched and func.__name__ in _READERS:
            raise MismatchError("its `forward` computes outside torch, which ONNX cannot record")
        result = func(*args, **kwargs)
        if is_watched and func.__name__ == "__setitem__":
            self.add(args[:1])
        elif is_watched:
            self.add(_tensors_in(result))
        return result


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for inner in value for tensor in _tensors_in(inner)]
    return [value] if isinstance(value, Tensor) else []


class _Respelling(TorchFunctionMode):
    """Puts other words for what the exporter translates badly."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in ("__floordiv__", "floor_divide"):  # which it rounds toward zero
            return torch.div(*args, rounding_mode="floor")
        if func is F.embedding_bag and _is_one_weighted_bag(kwargs):  # which it makes a loop
            tag, table = args
            return kwargs["per_sample_weights"][None] @ table.index_select(0, tag)
        return func(*args, **kwargs)


def _is_one_weighted_bag(options: dict[str, Any]) -> bool:
    """As `TagEmbedding` asks for a single question."""
    is_weighted = options["per_sample_weights"] is not None and options["padding_idx"] is None
    return is_weighted and options["include_last_offset"] and len(options["offsets"]) == 2


def to_onnx(step: Any) -> bytes:
    """Traces a `StudentStep` on its `example`."""
    import onnx

    file: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad(), _Respelling():
        warnings.simplefilter("ignore")  # of what a trace may miss, which the proof settles
        torch.onnx.export(
            step.eval(),
            tuple(step.example.values()),
            file,
            input_names=list(step.example),
            output_names=OUTPUTS,
            dynamic_axes={name: {0: f"{name}_length"} for name in _ANY_LENGTH},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())

    # The exporter drops unused inputs, but one server should fit every model.
    present = {each.name for each in model.graph.input}
    for name, example in step.example.items():
        if name not in present:
            kind = onnx.helper.np_dtype_to_tensor_dtype(example.numpy().dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, [1]))
    return model.SerializeToString()
