"""A study in a folder that already holds one: it keeps its settings, but may draw for longer."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from deepirt import files
from deepirt.inference.tracer import Tracer
from deepirt.run_files import RunFiles
from deepirt.training import identity, job, run_directory
from deepirt.training.settings import Settings

_DRAWS = "model.fit.draws"


def kept_settings(folder: Path) -> dict[str, Any]:
    """The bounds and the tuning that a model's run began with, so they need no retyping."""
    stored = identity.flatten(_stored_config(folder))
    return {
        key: value
        for key, value in stored.items()
        if key.startswith("model.bounds.") or key == "model.fit.tune"
    }


def fit(settings: Settings, folder: Path) -> Tracer:
    """As `job.run`. With more draws than before, a fit that had not converged goes on."""
    stored = _stored_config(folder)
    before = identity.flatten(stored).get(_DRAWS)
    now = identity.flatten(settings.config).get(_DRAWS)
    if not isinstance(before, int) or now is None or now <= before:
        return job.run(settings, folder)

    # This refuses the folder if anything else has changed, before any of it is touched.
    tracer = job.run(Settings.parse(_with_draws(settings.config, before)), folder)
    if tracer.metrics["converged"]:
        return tracer
    run = RunFiles(folder)
    with run_directory.locked(folder):
        run.metrics.unlink()  # without it, the run counts as unfinished
        text = yaml.safe_dump(_with_draws(stored, now), sort_keys=False, allow_unicode=True)
        files.write(run.config, text)
    return job.run(settings, folder)


def _with_draws(config: dict[str, Any], draws: int) -> dict[str, Any]:
    changed = deepcopy(config)
    changed["model"]["fit"]["draws"] = draws
    return changed


def _stored_config(folder: Path) -> dict[str, Any]:
    """Empty unless the folder has one. `job.run` says what is wrong with any other file there."""
    try:
        stored = yaml.safe_load(RunFiles(folder).config.read_bytes())
    except (OSError, yaml.YAMLError):
        return {}
    return stored if isinstance(stored, dict) else {}
