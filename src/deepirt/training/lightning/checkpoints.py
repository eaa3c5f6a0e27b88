"""The checkpoint that a run resumes from."""

import io
import logging
import pickle
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.io import CheckpointIO

from deepirt import files
from deepirt.errors import DeepIRTError

_log = logging.getLogger(__name__)


class AtomicCheckpoints(CheckpointIO):
    """A full disk or a kill leaves the last one whole, and loading runs no code."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        files.write(Path(path), buffer.getvalue())

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: Any = None) -> Any:
        try:
            return torch.load(path, "cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise DeepIRTError(f"{path} is damaged. Delete it to train from the start.") from error

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


class LastEpoch(ModelCheckpoint):
    """A class of its own, so that Lightning keeps its state apart from a user's checkpoints'."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            path.parent, path.stem, save_on_train_epoch_end=True, enable_version_counter=False
        )

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        super().on_train_start(trainer, pl_module)
        self.best_model_path = ""  # which Lightning deletes, though it may be a copied run's


def resumable(path: Path | None) -> dict[str, Any] | None:
    """The checkpoint at `path`, if there is one to go on from."""
    if path is None or not path.exists():
        return None
    checkpoint = AtomicCheckpoints().load_checkpoint(path)
    if "history" not in checkpoint:
        _log.warning(f"{path} is from deepirt 0.1, so its epochs are trained again.")
        return None
    return checkpoint
