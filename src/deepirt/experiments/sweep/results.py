"""What a sweep leaves: jobs.csv, trials.csv, best.yaml and a printed ranking."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from deepirt import files
from deepirt.experiments.sweep import directory
from deepirt.experiments.sweep.jobs import FINAL, Trial
from deepirt.experiments.sweep.plan import Overrides, bare
from deepirt.explain.tables import write_csv
from deepirt.training.tracking import flat_metrics

Row = dict[str, Any]
SCORES = [
    f"{part}_{name}" for part in ("val", "test") for name in ("loss", "auc", "accuracy", "rmse")
]
_PRINTED = {
    "val_loss": "val loss",
    "val_auc": "val AUC",
    "test_loss": "test loss",
    "test_auc": "test AUC",
}


def best(trials: Sequence[Trial]) -> Trial | None:
    """Of one study's trials, the complete one with the least validation loss."""
    ranked = _ranked(trials)
    return ranked[0] if ranked else None


def epochs(trial: Trial) -> int:
    """The length of training that the folds chose."""
    return round(trial.mean("best_epoch"))


def refits(trials: Sequence[Trial]) -> dict[str, Overrides]:
    """For each search that made no final runs, the settings that would make one."""
    found = {}
    for study, own in _by_study(trials).items():
        top = best(own)
        if top and top.plan.in_search and all(trial.number != FINAL for trial in own):
            found[study] = top.plan.settings | top.choice | {"refit_epochs": epochs(top)}
    return found


def write(folder: Path, trials: Sequence[Trial]) -> None:
    write_csv(_jobs_table(folder, trials), folder / directory.JOBS)
    write_csv(_trials_table(trials), folder / directory.TRIALS)
    chosen = {}
    for study, own in _by_study(trials).items():
        top = best(own)
        if top:
            chosen[study] = {
                "trial": top.number,
                "settings": _bare_keys(top.plan.settings | top.choice),
                "refit_epochs": epochs(top),
                "val_loss": top.mean("val", "loss"),
                "val_auc": top.mean("val", "auc"),
            }
    if chosen:
        text = yaml.safe_dump(chosen, sort_keys=False, allow_unicode=True)
        files.write(folder / directory.BEST, text)


def ranking(trials: Sequence[Trial]) -> str:
    """Each study's trials as text, the best first."""
    lines = []
    for study, own in _by_study(trials).items():
        lines += ["", study]
        ranked = _ranked(own)
        for place, trial in enumerate(ranked, 1):
            lines.append(f"{place:>5}  {_line(trial)}")
        placed = {trial.number for trial in ranked}
        for trial in own:
            if trial.number not in placed:
                mark = FINAL if trial.number == FINAL else ""
                lines.append(f"{mark:>5}  {_line(trial)}")
        if ranked and ranked[0].choice:
            lines.append(f"Best: {spelled(ranked[0].choice)} refit_epochs={epochs(ranked[0])}")
        caveat = _summary(own[0]).get("caveat")
        if caveat:
            lines.append(f"Note: {caveat}")
    return "\n".join(lines)


def _ranked(trials: Sequence[Trial]) -> list[Trial]:
    candidates = [
        trial
        for trial in trials
        if trial.plan.validates and trial.number != FINAL and trial.state == "complete"
    ]
    return sorted(candidates, key=lambda trial: trial.mean("val", "loss"))


def _by_study(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    studies = defaultdict(list)
    for trial in trials:
        studies[trial.plan.name].append(trial)
    return studies


def _jobs_table(folder: Path, trials: Sequence[Trial]) -> pd.DataFrame:
    distinct = {job.folder: job for trial in trials for job in trial.jobs}  # trials may share one
    settings = []
    outcomes = []
    for job in distinct.values():
        metrics = job.metrics
        about = {
            "study": job.plan.name,
            "trial": str(job.trial),
            "state": "complete" if metrics else "failed",
            "error": job.error,
            "directory": job.folder.relative_to(folder).as_posix(),
        }
        settings.append(_bare_keys(job.varied))
        outcomes.append(flat_metrics(metrics or {}) | about)
    return _side_by_side(settings, outcomes)


def _trials_table(trials: Sequence[Trial]) -> pd.DataFrame:
    settings = []
    for trial in trials:
        names = {"study": trial.plan.name, "trial": trial.number}
        settings.append(names | _bare_keys(trial.plan.settings | trial.choice))
    return _side_by_side(settings, [_summary(trial) for trial in trials])


def _side_by_side(settings: list[Row], outcomes: list[Row]) -> pd.DataFrame:
    # As objects, a setting that some rows lack stays a whole number.
    left = pd.DataFrame(settings, dtype=object)
    right = pd.DataFrame(outcomes).convert_dtypes()
    return pd.concat([left, right], axis=1)


def _summary(trial: Trial) -> Row:
    """Holds no timing, so that a resumed sweep writes the same table as an unbroken one."""
    jobs = pd.DataFrame([flat_metrics(job.metrics) for job in trial.jobs if job.metrics])
    row: Row = {"state": trial.state, "jobs": len(jobs)}
    for name in SCORES:
        if name in jobs:
            values = jobs[name].astype(float)
            row[f"{name}_mean"] = values.mean()
            row[f"{name}_sd"] = values.std()
    for name in "best_epoch", "parameters":
        if name in jobs:
            row[f"{name}_mean"] = jobs[name].mean()
    if "caveat" in jobs:
        row["caveat"] = jobs["caveat"].dropna().iloc[0]
    return row


def _line(trial: Trial) -> str:
    row = _summary(trial)
    cells = []
    for name, label in _PRINTED.items():
        if f"{name}_mean" in row:
            spread = f" ± {row[f'{name}_sd']:.4f}" if row["jobs"] > 1 else ""
            cells.append(f"{label} {row[f'{name}_mean']:.4f}{spread}")
    if trial.choice:
        cells.append(spelled(trial.choice))
    if trial.state != "complete":
        cells.append(f"({trial.state})")
    return "  ".join(cells)


def _bare_keys(settings: Overrides) -> Overrides:
    return {bare(key): value for key, value in settings.items()}


def spelled(settings: Overrides) -> str:
    return " ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in settings.items()
    )
