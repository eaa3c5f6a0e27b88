"""Knowledge tracing: predict a student's next answer, and explain it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deepirt.errors import DeepIRTError

if TYPE_CHECKING:
    from deepirt.api import (
        analyze,
        auto,
        check_model,
        compare,
        dataset,
        ensemble,
        export,
        fit,
        load,
        read,
        report,
    )
    from deepirt.data.batches import Batch
    from deepirt.inference.tracer import Tracer
    from deepirt.models.contract import Model, Prediction
    from deepirt.models.layers import TagEmbedding
    from deepirt.models.padded import PaddedModel

__version__ = "0.2.0.dev0"
__all__ = [
    "Batch",
    "DeepIRTError",
    "Model",
    "PaddedModel",
    "Prediction",
    "TagEmbedding",
    "Tracer",
    "analyze",
    "auto",
    "check_model",
    "compare",
    "dataset",
    "ensemble",
    "export",
    "fit",
    "load",
    "read",
    "report",
]
_HOMES = {  # where those outside `api` are
    "Batch": "data.batches",
    "Model": "models.contract",
    "PaddedModel": "models.padded",
    "Prediction": "models.contract",
    "TagEmbedding": "models.layers",
    "Tracer": "inference.tracer",
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so `import deepirt` loads nothing heavy."""
    if name not in __all__:
        raise AttributeError(f"module 'deepirt' has no attribute {name!r}")
    home = import_module(f"deepirt.{_HOMES.get(name, 'api')}")
    globals()[name] = getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
