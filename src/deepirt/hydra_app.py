"""`deepirt train`: the Hydra application around a job."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from deepirt import config


def train(arguments: list[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then lets errors through, to be shortened
    sys.argv[1:] = map(config.as_typed, arguments)
    with config.short_errors():
        hydra.main(str(config.CONF), "train", version_base="1.3")(task)()


def task(settings: DictConfig) -> Any:
    from deepirt.data import source, summary
    from deepirt.inference.scores import in_words
    from deepirt.training import job

    plain, about = config.plain(settings), HydraConfig.get()
    folder = Path(about.runtime.output_dir)
    if about.mode == RunMode.MULTIRUN:
        return job.run(plain, folder).metrics
    try:
        source.check(plain["data"])
        print(summary.brief(source.load(plain["data"])), flush=True)
        tracer = job.run(plain, folder)
    except KeyboardInterrupt:
        print(f"To resume: {again('hydra.run.dir', folder)}", file=sys.stderr)
        raise
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it; it is empty if the job was refused
    metrics = tracer.metrics
    print(
        "{}: {parameters:,} parameters, {epochs} epochs in {fit_seconds:.1f} s, "
        "best epoch {best_epoch}".format(tracer.name, **metrics)
    )
    for part in "val", "test":
        if part in metrics:
            print(f"{part:<5} {in_words(metrics[part])}")
    if "caveat" in metrics:
        print(f"Note: {metrics['caveat']}")
    print(f"Saved in {folder}")


def again(key: str, folder: Path) -> str:
    """The command that goes on with this run or sweep."""
    kept = [argument for argument in sys.argv[1:] if not argument.startswith(f"{key}=")]
    # Before any flag, because Hydra wants its overrides side by side.
    at = next((n for n, argument in enumerate(kept) if "=" in argument), len(kept))
    kept.insert(at, config.as_typed(f"{key}={folder}"))
    return shlex.join(["deepirt", "train", *kept])
