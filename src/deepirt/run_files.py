"""The names of the files in a run directory, and of the few in a saved model."""

from dataclasses import dataclass
from pathlib import Path

PHASES = ("fit", "refit")


@dataclass(frozen=True)
class RunFiles:
    folder: Path

    # A saved model: what `deepirt.load` needs, and can be shared.
    @property
    def manifest(self) -> Path:
        return self.folder / "model.json"

    @property
    def metrics(self) -> Path:
        """Written last, so it marks a run as finished."""
        return self.folder / "metrics.json"

    def weights(self, checksum: str) -> Path:
        return self.folder / f"weights-{checksum[:16]}.safetensors"

    # The record of training.
    @property
    def config(self) -> Path:
        return self.folder / "config.yaml"

    @property
    def data(self) -> Path:
        """Written before training, so it marks the directory as a run's."""
        return self.folder / "data.json"

    @property
    def history(self) -> Path:
        return self.folder / "history.csv"

    def checkpoint(self, phase: str) -> Path:
        return self.folder / f"{phase}.ckpt"

    def lightning(self, phase: str) -> Path:
        """Where a user's callbacks write, unless they are told another place."""
        return self.folder / "lightning" / phase

    @property
    def lock(self) -> Path:
        return self.folder / ".deepirt.lock"

    # These name students.
    @property
    def split(self) -> Path:
        return self.folder / "split.parquet"

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions.parquet"

    @property
    def students(self) -> Path:
        return self.folder / "students.parquet"

    @property
    def posterior(self) -> Path:
        return self.folder / "posterior.nc"

    def after_the_start(self) -> list[Path]:
        """All that a run may write after `data`, but for weights, which their checksum names."""
        paths = [self.manifest, self.metrics, self.history, self.predictions]
        paths += [self.students, self.posterior]
        paths += [self.checkpoint(phase) for phase in PHASES]
        paths += [self.lightning(phase) for phase in PHASES]
        return paths
