"""The record of a run: history.csv always, and W&B if asked. Only totals are ever recorded."""

import csv
import io
import os
from pathlib import Path
from typing import Any, Self

from deepirt import files
from deepirt.errors import DeepIRTError, check_choice

COLUMNS = ["phase", "epoch", "train_loss", "val_loss", "val_auc", "val_accuracy", "seconds"]


def import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # on by default, even offline
    import wandb

    return wandb


def check(logger: dict[str, Any]) -> None:
    check_choice("logger.mode", logger["mode"], ["offline", "online", "disabled"])
    if logger["mode"] == "online":
        require_key()


def require_key() -> None:
    """Without a key, W&B would prompt for one and wait forever."""
    import_wandb()
    from wandb.sdk.lib.wbauth import read_netrc_auth

    host = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    named = os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE")
    if not named and not read_netrc_auth(host=host):
        raise DeepIRTError("Going online needs a W&B key. Run `wandb login` or set WANDB_API_KEY.")


class Journal:
    def __init__(self, folder: Path | None, config: dict[str, Any]) -> None:
        self.folder, self.config, self.rows = folder, config, list[dict[str, Any]]()
        self.run: Any = None

    def __enter__(self) -> Self:
        logger = dict(self.config["logger"])
        if self.folder and logger["mode"] != "disabled":
            wandb = import_wandb()
            # The console, the command line and the machine's details may name students.
            private = wandb.Settings(
                console="off",
                silent=logger["mode"] == "offline",
                disable_git=True,
                save_code=False,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
            )
            self.run = wandb.init(
                dir=self.folder, config=self.config, settings=private, reinit="create_new", **logger
            )
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        if self.run:
            self.run.finish(exit_code=int(kind is not None))

    def record(self, rows: list[dict[str, Any]]) -> None:
        """Takes all of one phase's rows so far, and adds those it lacks."""
        for row in rows[sum(known["phase"] == rows[0]["phase"] for known in self.rows) :]:
            self.rows.append(row)
            if self.run:
                prefix = "refit_" if row["phase"] == "refit" else ""
                self.run.log({prefix + name: x for name, x in row.items() if name != "phase"})
        if self.folder:
            table = csv.DictWriter(text := io.StringIO(), COLUMNS, lineterminator="\n")
            table.writeheader()
            table.writerows(self.rows)
            files.write(self.folder / "history.csv", text.getvalue())

    def summarize(self, metrics: dict[str, Any]) -> None:
        if self.run:
            self.run.summary.update(flat_metrics(metrics))


def flat_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """val_auc, test_loss, epochs and so on."""
    flat = {f"{p}_{name}": x for p in ("val", "test") for name, x in metrics.get(p, {}).items()}
    return flat | {name: x for name, x in metrics.items() if not isinstance(x, dict | list)}
