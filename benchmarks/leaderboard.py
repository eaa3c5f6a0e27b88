"""The models on seven real logs: python benchmarks/leaderboard.py TIMED

TIMED is the folder of timed logs, as for practice.py. Each model has its defaults and one thread.
Runs go to --folder, and the same command resumes them. --report only prints the finished ones.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from common import header, row
from deepirt.inference import scores
from deepirt.training import job
from practice import LOGS, TIMED, settings_for

CLASSICAL = ["gbm", "elo", "best_lr", "irt", "lfa", "pfa", "rpfa", "bkt", "ibkt"]
NEURAL = ["practice_irt", "monotone_irt", "deep_irt", "dkvmn", "dkt"]
NEURAL += ["akt", "sakt", "simplekt", "rekt"]
MODELS = {name: [f"model={name}"] for name in CLASSICAL + NEURAL}
MODELS["freed"] = ["model=practice_irt", "model.monotone=false"]


def train(options: argparse.Namespace, log: str, model: str) -> None:
    run = options.folder / log / model
    if not (run / "metrics.json").exists():
        overrides = [*MODELS[model], f"refit={options.refit}", "logger=csv", "threads=1"]
        job.run(settings_for(options.timed, log, *overrides), run)


def choose_members(predictions: dict[str, pd.DataFrame]) -> list[str]:
    """Adds models at equal weight while that lowers the loss on the validation students."""

    def loss(members: list[str]) -> float:
        return score_together([predictions[model] for model in members], "val")["loss"]

    chosen: list[str] = []
    while len(chosen) < len(predictions):
        others = [model for model in predictions if model not in chosen]
        best = min(others, key=lambda model: loss([*chosen, model]))
        if chosen and loss([*chosen, best]) >= loss(chosen):
            break
        chosen.append(best)
    return chosen


def score_together(members: list[pd.DataFrame], part: str) -> dict[str, float]:
    """Of the mean logit, which is what `deepirt ensemble` predicts."""
    parts = [member[member["part"] == part] for member in members]
    logit = np.mean([each["logit"] for each in parts], axis=0)
    return scores.score(logit, parts[0]["correct"].to_numpy())


def report(options: argparse.Namespace) -> None:
    auc = pd.DataFrame(columns=options.logs, dtype=float)
    ensembles = {}
    for log in options.logs:
        predictions = {}
        for model in options.models:
            run = options.folder / log / model
            if (run / "metrics.json").exists():
                auc.loc[model, log] = json.loads((run / "metrics.json").read_bytes())["test"]["auc"]
                predictions[model] = pd.read_parquet(run / "predictions.parquet")
        if predictions:
            ensembles[log] = choose_members(predictions)
            members = [predictions[model] for model in ensembles[log]]
            auc.loc["ensemble", log] = score_together(members, "test")["auc"]

    auc["mean"] = auc.mean(axis=1, skipna=False)
    header("test AUC × 100", *auc.columns)
    for model, values in auc.sort_values("mean", ascending=False).iterrows():
        row(model, *(f"{100 * value:.2f}" for value in values))
    header("log", "its ensemble")
    for log, names in ensembles.items():
        row(log, " + ".join(names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timed", type=Path)
    default_logs = [*TIMED, "fsai", "statics2011", "assist2009"]
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=default_logs)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--refit", action="store_true", help="on all training students")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--jobs", type=int, default=-1, help="at once; by default, one a core")
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    options.folder = options.folder or Path("outputs", "refits" if options.refit else "leaderboard")
    if not options.report:
        runs = [delayed(train)(options, log, m) for m in options.models for log in options.logs]
        Parallel(n_jobs=options.jobs, batch_size=1)(runs)
    report(options)


if __name__ == "__main__":
    main()
