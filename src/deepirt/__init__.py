"""Knowledge tracing: predict a student's next answer, and explain it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from deepirt.errors import DeepIRTError

if TYPE_CHECKING:
    from deepirt.api import check_model, dataset, ensemble, fit, load, read, report
    from deepirt.data.batches import Batch
    from deepirt.inference.tracer import Tracer
    from deepirt.models.contract import Model, Prediction
    from deepirt.models.layers import TagEmbedding

# GNU OpenMP's idle threads spin for milliseconds. On a busy machine they then hold the cores that
# they are waiting for, and a step takes 30 times as long. It reads this when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")

__all__ = [
    "Batch",
    "DeepIRTError",
    "Model",
    "Prediction",
    "TagEmbedding",
    "Tracer",
    "check_model",
    "dataset",
    "ensemble",
    "fit",
    "load",
    "read",
    "report",
]
_HOMES = {
    "Batch": "data.batches",
    "Model": "models.contract",
    "Prediction": "models.contract",
    "TagEmbedding": "models.layers",
    "Tracer": "inference.tracer",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'deepirt' has no attribute {name!r}")
    return getattr(import_module(f"deepirt.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
