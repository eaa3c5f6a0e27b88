"""What a faster way to train must offer."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Protocol

from torch import Tensor

from deepirt.data.parts import Part


class FastStep(Protocol):
    """Is built from a model, its optimizer and the training `Sequences`."""

    path: ClassVar[str]  # its name in metrics.json

    def take(self, batches: Sequence[Part]) -> Iterator[float | Tensor]:
        """One optimizer step on each batch, yielding its loss. The model is up to date after the
        last one. Each step reads the optimizer's settings afresh."""

    def close(self) -> None:
        """Frees what it holds."""
