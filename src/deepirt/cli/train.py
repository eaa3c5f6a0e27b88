"""`deepirt train`: the Hydra application around a job."""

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
from deepirt.cli import config, interrupts, process
from deepirt.errors import DeepIRTError

_command: list[str] = []  # as it was typed
_settings: list[str] = []  # as Hydra takes them


def train(arguments: list[str]) -> None:
    signal.signal(signal.SIGTERM, interrupts.interrupt)
    # Hydra wants its overrides side by side, so a -m among them moves to the front.
    ordered = sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))
    _command[:] = sys.argv
    _settings[:] = [config.as_typed(argument) for argument in ordered]
    sys.argv[1:] = _settings
    # With this variable, Hydra lets errors through, to be shortened.
    with process.variables({"HYDRA_FULL_ERROR": "1"}), config.short_errors():
        hydra.main(str(config.CONF), "train", version_base="1.3")(task)()


def task(composed: DictConfig) -> None:
    about = HydraConfig.get()
    folder = Path(about.runtime.output_dir)
    if about.mode == RunMode.MULTIRUN:
        with process.library_settings():  # a launcher's worker may be on another machine
            _in_sweep(config.plain(composed), folder, about.job.name)
        return
    sys.argv[:] = _command  # Lightning repeats it to start the other ranks
    try:
        with resumable("hydra.run.dir", folder):
            _alone(config.plain(composed), folder)
    except DeepIRTError as error:
        sys.exit(f"error: {error}")  # here, before Hydra adds a line of its own
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it; it is empty if the job was refused


def _alone(plain: dict[str, Any], folder: Path) -> None:
    from deepirt.cli import compiling
    from deepirt.data import summary
    from deepirt.training import job
    from deepirt.training.settings import Settings

    settings = Settings.parse(plain)
    if not job.is_writer(settings):
        job.run(settings, folder)
        return
    with compiling.beside(settings), compiling.announced():
        log = job.load(settings)
        print(summary.brief(log), flush=True)
        print(f"Run directory: {folder}", flush=True)
        tracer = job.run(settings, folder, log)
    _print_result(tracer.name, tracer.metrics)
    print(f"Saved in {folder}")


def _print_result(name: str, metrics: dict[str, Any]) -> None:
    from deepirt.inference.scores import headline, in_words

    sizes = "{parameters:,} parameters, {epochs} epochs in {fit_seconds:.1f} s"
    path = f" on the {metrics['path']} path" if "path" in metrics else ""
    print(f"{name}: {sizes.format(**metrics)}{path}, best epoch {metrics['best_epoch']}")
    for part in "val", "test":
        if part in metrics:
            print(f"{part:<5} {in_words(metrics[part])}")
    if "test_online" in metrics:
        print(f"With items learning as answers arrive: {in_words(metrics['test_online'])}")
    if "baseline" in metrics:
        print(f"The items' mean rates, on {headline(metrics)}: {in_words(metrics['baseline'])}")
    if metrics.get("at_bound"):
        print(f"{len(metrics['at_bound'])} skills have a parameter at a bound: see metrics.json.")
    silent = metrics.get("tells_nothing")
    if silent:
        more = f", and {len(silent) - 10} more in metrics.json" if len(silent) > 10 else ""
        named = ", ".join(map(repr, silent[:10])) + more
        print(f"These skills tell nothing, so do not rely on their mastery: {named}.")
    if "caveat" in metrics:
        print(f"Note: {metrics['caveat']}")


def _in_sweep(plain: dict[str, Any], folder: Path, label: str) -> None:
    """A failure is left in the job's directory, and the sweep goes on."""
    from deepirt.experiments.sweep.jobs import ERROR
    from deepirt.inference.scores import headline, in_words
    from deepirt.training import job
    from deepirt.training.settings import Settings

    plain["trainer"]["enable_progress_bar"] = False
    try:
        with interrupts.unmasked():
            settings = Settings.parse(plain)
            metrics = job.run(settings, folder).metrics
    except Exception as error:
        expected = isinstance(error, DeepIRTError)
        cause = " ".join((str(error) if expected else repr(error)).split())
        files.write(folder / ERROR, f"{cause}\n{'' if expected else traceback.format_exc()}")
        print(f"{label}: failed. {cause}", flush=True)
        return
    if job.is_writer(settings):
        part = headline(metrics)
        shown = f"{part} {in_words(metrics[part])}" if part else "trained on every answer"
        print(f"{label}: {shown}", flush=True)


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
        print(f"\nTo resume: {_spelled(kept)}", file=sys.stderr)
        raise


def single_run(overrides: list[str]) -> str:
    """The command for one run with these, and with the typed flags such as --config-dir."""
    flags = [word for word in _settings if word.startswith("-") or "=" not in word]
    flags = [word for word in flags if word not in ("-m", "--multirun")]
    return _spelled(flags + overrides)


def _spelled(arguments: list[str]) -> str:
    is_script = sys.argv[0].endswith("train.py")
    start = ["python", sys.argv[0]] if is_script else ["deepirt", "train"]
    return shlex.join(start + arguments)
