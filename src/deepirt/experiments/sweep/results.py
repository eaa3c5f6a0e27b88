"""What a sweep leaves: jobs.csv, trials.csv, best.yaml and a printed ranking."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from deepirt import files
from deepirt.experiments.sweep.plan import Settings, bare
from deepirt.experiments.sweep.search import Trial
from deepirt.explain.tables import write_csv
from deepirt.training.journal import flat_metrics

FILES = ("jobs.csv", "trials.csv", "best.yaml", "study.db")
SCORES = [f"{p}_{name}" for p in ("val", "test") for name in ("loss", "auc", "accuracy", "rmse")]


def _ranked(trials: Sequence[Trial]) -> list[Trial]:
    done = [t for t in trials if t.state == "complete" and t.plan.validates and t.number != "final"]
    return sorted(done, key=lambda trial: trial.mean("val", "loss"))


def best(trials: Sequence[Trial]) -> Trial | None:
    return next(iter(_ranked(trials)), None)


def epochs(trial: Trial) -> int:
    """The length of training that the folds chose."""
    return round(trial.mean("best_epoch"))


def _plain(settings: Settings) -> Settings:
    return {bare(key): value for key, value in settings.items()}


def _studies(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    return {name: list(group) for name, group in groupby(trials, lambda trial: trial.plan.name)}


def _summary(trial: Trial) -> dict[str, Any]:
    """Holds no timing, so that a resumed sweep writes the same table as an unbroken one."""
    found = pd.DataFrame([flat_metrics(job.metrics) for job in trial.jobs if job.metrics])
    row: dict[str, Any] = {"state": trial.state, "jobs": len(found)}
    for name in (name for name in SCORES if name in found):
        values = found[name].astype(float)
        row |= {f"{name}_mean": values.mean(), f"{name}_sd": values.std()}
    for name in (name for name in ("best_epoch", "parameters") if name in found):
        row[f"{name}_mean"] = found[name].mean()
    return row | ({"caveat": found["caveat"][0]} if "caveat" in found else {})


def _table(left: list[dict[str, Any]], right: list[dict[str, Any]]) -> pd.DataFrame:
    """Objects on the left, so that a setting that some rows lack stays a whole number."""
    return pd.concat(
        [pd.DataFrame(left, dtype=object), pd.DataFrame(right).convert_dtypes()], axis=1
    )


def write(folder: Path, trials: Sequence[Trial]) -> None:
    jobs = {job.folder: job for trial in trials for job in trial.jobs}.values()
    outcomes = [
        flat_metrics(job.metrics or {})
        | {"study": job.plan.name, "trial": str(job.trial)}
        | {"state": "complete" if job.metrics else "failed", "error": job.error}
        | {"directory": job.folder.relative_to(folder).as_posix()}
        for job in jobs
    ]
    write_csv(_table([_plain(job.varied) for job in jobs], outcomes), folder / "jobs.csv")
    names = [
        {"study": t.plan.name, "trial": t.number} | _plain(t.plan.settings | t.choice)
        for t in trials
    ]
    write_csv(_table(names, list(map(_summary, trials))), folder / "trials.csv")
    chosen = {
        name: {
            "trial": top.number,
            "settings": _plain(top.plan.settings | top.choice),
            "refit_epochs": epochs(top),
            "val_loss": top.mean("val", "loss"),
            "val_auc": top.mean("val", "auc"),
        }
        for name, group in _studies(trials).items()
        if (top := best(group))
    }
    if chosen:
        files.write(
            folder / "best.yaml", yaml.safe_dump(chosen, sort_keys=False, allow_unicode=True)
        )


def _spelled(settings: Settings) -> str:
    return " ".join(
        f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in settings.items()
    )


def _line(trial: Trial) -> str:
    row, cells = _summary(trial), []
    for name in "val_loss", "val_auc", "test_loss", "test_auc":
        if f"{name}_mean" in row:
            spread = f" ± {row[f'{name}_sd']:.4f}" if row["jobs"] > 1 else ""
            label = name.replace("_", " ").replace("auc", "AUC")
            cells.append(f"{label} {row[f'{name}_mean']:.4f}{spread}")
    state = "" if trial.state == "complete" else f"({trial.state})"
    return "  ".join(filter(None, [*cells, _spelled(trial.choice), state]))


def ranking(trials: Sequence[Trial]) -> str:
    lines = []
    for name, group in _studies(trials).items():
        ranked = _ranked(group)
        lines += ["", name, *(f"{n:>5}  {_line(trial)}" for n, trial in enumerate(ranked, 1))]
        for trial in group:
            if not any(trial is other for other in ranked):
                lines.append(f"{'final' if trial.number == 'final' else '':>5}  {_line(trial)}")
        if ranked and ranked[0].choice:
            lines.append(f"Best: {_spelled(ranked[0].choice)} refit_epochs={epochs(ranked[0])}")
        if caveat := _summary(group[0]).get("caveat"):
            lines.append(f"Note: {caveat}")
    return "\n".join(lines)
