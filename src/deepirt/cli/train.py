"""`deepirt train`: the Hydra application around a job."""

import os
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from deepirt import files
from deepirt.cli import config, interrupts
from deepirt.errors import DeepIRTError

_command: list[str] = []  # as it was typed
_settings: list[str] = []  # as Hydra takes them


def train(arguments: list[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then lets errors through, to be shortened
    signal.signal(signal.SIGTERM, interrupts.interrupt)
    # Hydra wants its overrides side by side, so a -m among them moves to the front.
    ordered = sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))
    _command[:] = sys.argv
    sys.argv[1:] = _settings[:] = list(map(config.as_typed, ordered))
    with config.short_errors():
        hydra.main(str(config.CONF), "train", version_base="1.3")(task)()


def task(settings: DictConfig) -> None:
    about = HydraConfig.get()
    plain, folder = config.plain(settings), Path(about.runtime.output_dir)
    if about.mode == RunMode.MULTIRUN:
        _in_sweep(plain, folder, about.job.name)
        return
    sys.argv[:] = _command  # Lightning repeats it to start the other ranks
    try:
        with resumable("hydra.run.dir", folder):
            _alone(plain, folder)
    except DeepIRTError as error:
        sys.exit(f"error: {error}")  # here, before Hydra adds a line of its own
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it; it is empty if the job was refused


def _alone(plain: dict[str, Any], folder: Path) -> None:
    from deepirt.data import source, summary
    from deepirt.inference.scores import in_words
    from deepirt.training import job

    if not job.is_writer(plain):
        job.run(plain, folder)
        return
    source.check(plain["data"])
    print(summary.brief(source.load(plain["data"])), flush=True)
    print(f"Run directory: {folder}", flush=True)
    with _compiling_announced():
        tracer = job.run(plain, folder)
    metrics = tracer.metrics
    print(
        "{}: {parameters:,} parameters, {epochs} epochs in {fit_seconds:.1f} s, "
        "best epoch {best_epoch}".format(tracer.name, **metrics)
    )
    for part in "val", "test":
        if part in metrics:
            print(f"{part:<5} {in_words(metrics[part])}")
    if metrics.get("at_bound"):
        print(f"{len(metrics['at_bound'])} skills have a parameter at a bound: see metrics.json.")
    if "caveat" in metrics:
        print(f"Note: {metrics['caveat']}")
    print(f"Saved in {folder}")


def _compiling_announced() -> Any:
    from numba.core import event

    class Once(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                print("Compiling kernels, which later runs reuse. Allow a minute.", file=sys.stderr)
            self.said = True

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Once())


def _in_sweep(plain: dict[str, Any], folder: Path, label: str) -> None:
    """A failure is left in the job's directory, and the sweep goes on."""
    from deepirt.experiments.sweep.jobs import ERROR
    from deepirt.inference.scores import in_words
    from deepirt.training import job

    plain["trainer"]["enable_progress_bar"] = False
    try:
        with interrupts.unmasked():
            metrics = job.run(plain, folder).metrics
    except Exception as error:
        expected = isinstance(error, DeepIRTError)
        cause = " ".join((str(error) if expected else repr(error)).split())
        files.write(folder / ERROR, f"{cause}\n{'' if expected else traceback.format_exc()}")
        print(f"{label}: failed. {cause}", flush=True)
        return
    if job.is_writer(plain):
        part = "test" if "test" in metrics else "val"
        shown = in_words(metrics[part]) if part in metrics else "none"
        print(f"{label}: {part} {shown}", flush=True)


@contextmanager
def resumable(key: str, folder: Path) -> Iterator[None]:
    """If interrupted, prints the command that goes on."""
    try:
        with interrupts.unmasked():
            yield
    except KeyboardInterrupt:
        kept = [argument for argument in _settings if not argument.startswith(f"{key}=")]
        at = next((n for n, argument in enumerate(kept) if "=" in argument), len(kept))
        kept.insert(at, config.as_typed(f"{key}={folder}"))
        start = (
            ["python", sys.argv[0]] if sys.argv[0].endswith("train.py") else ["deepirt", "train"]
        )
        print(f"\nTo resume: {shlex.join(start + kept)}", file=sys.stderr)
        raise
