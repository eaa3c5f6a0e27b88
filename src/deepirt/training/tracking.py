"""The record of a run as it goes: history.csv always, and a logger. Only totals are recorded."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deepirt import files
from deepirt.components import TARGET, Component
from deepirt.errors import DeepIRTError
from deepirt.run_files import RunFiles
from deepirt.training import weights_and_biases

COLUMNS = ["phase", "epoch", "train_loss", "val_loss", "val_auc", "val_accuracy", "seconds"]
COLUMNS += ["step", "lr"]
Row = dict[str, Any]  # one epoch's figures


class Tracker:
    """With no arguments, it only keeps the rows."""

    def __init__(self, run: RunFiles | None = None, wandb: Any = None, logger: Any = None) -> None:
        self.run = run
        self.wandb = wandb  # an open W&B run
        self.logger = logger  # a Lightning logger
        self.rows: list[Row] = []

    def record(self, rows: list[Row]) -> None:
        """Takes all of one phase's rows so far."""
        earlier = [row for row in self.rows if row["phase"] != rows[0]["phase"]]
        self.rows = [*earlier, *rows]
        if self.run:
            text = io.StringIO()
            table = csv.DictWriter(text, COLUMNS, lineterminator="\n")
            table.writeheader()
            table.writerows(self.rows)
            files.write(self.run.history, text.getvalue())

    def send(self, row: Row) -> None:
        """Logs a row that Lightning does not: a solver's, or one from before a resume."""
        if self.wandb:
            self.wandb.log(for_loggers(row))
        if self.logger:
            self.logger.log_metrics(for_loggers(row), row.get("step", 0))

    def lightning_loggers(self) -> list[Any]:
        from pytorch_lightning.loggers import WandbLogger

        if self.wandb:
            return [WandbLogger(experiment=self.wandb, save_dir=self.wandb.dir)]
        return [self.logger] if self.logger else []

    def summarize(self, metrics: dict[str, Any]) -> None:
        flat = flat_metrics(metrics)
        if self.wandb:
            self.wandb.summary.update(flat)
        if self.logger:
            scores = {f"final_{name}": x for name, x in flat.items() if isinstance(x, float)}
            self.logger.log_metrics(scores, self.rows[-1].get("step", 0) if self.rows else 0)


def check(logger: dict[str, Any]) -> None:
    if TARGET in logger:
        Component.parse("logger", logger).resolve()
    else:
        weights_and_biases.check(logger)


@contextmanager
def tracking(run: RunFiles | None, config: dict[str, Any]) -> Iterator[Tracker]:
    """Opens the logger that the config names, and closes it however the job ends."""
    settings = config["logger"]
    if not run and (TARGET in settings or settings["mode"] == "online"):
        raise DeepIRTError("This logger needs a directory for its files. Pass run_dir.")
    tracker = Tracker(run)
    if run and TARGET in settings:
        logger = Component.parse("logger", settings)
        place = {"save_dir": str(run.folder)} if logger.takes("save_dir") else {}
        tracker.logger = logger.build(**place)
    elif run and settings["mode"] != "disabled":
        tracker.wandb = weights_and_biases.start(run.folder, config)
    failed = True
    try:
        yield tracker
        failed = False
    finally:
        if tracker.wandb:
            tracker.wandb.finish(exit_code=int(failed))
        if tracker.logger:
            tracker.logger.finalize("failed" if failed else "success")


def for_loggers(row: Row) -> dict[str, float]:
    """A refit's figures have names of their own, so that its curves are apart."""
    prefix = "refit_" if row["phase"] == "refit" else ""
    return {prefix + name: x for name, x in row.items() if name not in ("phase", "step")}


def flat_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """val_auc, test_loss, baseline_auc, epochs and so on."""
    flat: dict[str, Any] = {}
    for part in "val", "test", "test_online", "baseline":
        flat |= {f"{part}_{name}": x for name, x in metrics.get(part, {}).items()}
    return flat | {name: x for name, x in metrics.items() if not isinstance(x, dict | list)}
