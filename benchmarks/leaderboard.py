"""Every model on every catalog set: python benchmarks/leaderboard.py [--report]

Runs go to outputs/leaderboard, one thread each, and the same command resumes them. --report only
prints the tables for the runs that are finished. Settings are conf/experiment/tuned/SET_MODEL.yaml
where that exists, and otherwise conf/experiment/leaderboard.yaml.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import deepirt
from common import header, row
from deepirt import files
from deepirt.cli import config
from deepirt.data.catalog import CATALOG
from deepirt.explain.consistency import consistency
from deepirt.explain.probed import Probed
from deepirt.inference import scores
from deepirt.training import job
from deepirt.training.settings import Settings

FOLDER = Path("outputs/leaderboard")
SEEDS = 5  # of monotone_irt and of the ensemble; other models have the seeds that it needs
QUICK = ["monotone_irt", "best_lr", "irt", "lfa", "pfa", "rpfa", "bkt", "ibkt"]
NEURAL = ["deep_irt", "dkvmn", "akt", "dkt", "dkt_plus", "dkt_irt"]
SAMPLED = ["bkt_hbm", "ibkt_hbm", "ibkt_w", "ibkt_w2g"]


def measure(tracer: deepirt.Tracer, path: Path) -> None:
    log = tracer.read(None)
    part = tracer.held_out(log)
    assert part is not None
    logit, correct = tracer.logits(log, part), part.take(log.correct)
    found = scores.score(logit, correct) | {"calibration": scores.calibration_error(logit, correct)}
    found["wrong way"] = consistency(Probed(tracer.ensemble, log), part)["wrong_way"][0]
    converged = "NOT CONVERGED" not in tracer.metrics.get("caveat", "")
    files.write_json(
        path, found | {"seconds": tracer.metrics["fit_seconds"], "converged": converged}
    )


def train(data: str, model: str, seed: int) -> None:
    if (result := FOLDER / data / f"{model}-{seed}.json").exists():
        return
    tuned = (config.CONF / f"experiment/tuned/{data}_{model}.yaml").exists()
    overrides = [
        f"experiment={f'tuned/{data}_{model}' if tuned else 'leaderboard'}",
        f"seed={seed}",
    ]
    overrides += [
        f"data={data}",
        f"model={model}",
        "logger=csv",
        "threads=1",
        "trainer.enable_progress_bar=false",
    ]
    overrides += ["refit_epochs=1"] * (model in SAMPLED)  # nothing to choose, so one fit is enough
    measure(job.run(Settings.parse(config.compose(overrides)), result.with_suffix("")), result)


def first_runs(models: list[str]) -> list[tuple[str, int]]:
    return [(m, s) for m in models for s in range(SEEDS if m == "monotone_irt" else 1)]


def choose_members(data: str) -> list[tuple[str, int]]:
    """Adds runs at equal weight while that lowers the loss on the validation students."""
    runs, chosen = first_runs(QUICK + NEURAL), list[Any]()
    paths = {(m, s): FOLDER / data / f"{m}-{s}/predictions.parquet" for m, s in runs}
    val = {run: pd.read_parquet(path).query("part == 'val'") for run, path in paths.items()}
    correct = val[runs[0]]["correct"].to_numpy()

    def loss(members: list[Any]) -> float:
        return scores.score(np.mean([val[run]["logit"] for run in members], 0), correct)["loss"]

    while left := [run for run in runs if run not in chosen]:
        best = min(left, key=lambda run: loss([*chosen, run]))
        if chosen and loss([*chosen, best]) >= loss(chosen):
            break
        chosen.append(best)
    return chosen


def combine(data: str, seed: int) -> None:
    """The same models for every seed, each trained with its own seed moved on by this one."""
    if not (result := FOLDER / data / f"ensemble-{seed}.json").exists():
        members = [(model, (own + seed) % SEEDS) for model, own in choose_members(data)]
        for member in members:
            train(data, *member)
        tracer = deepirt.ensemble([FOLDER / data / f"{model}-{s}" for model, s in members])
        tracer.save(result.with_suffix(""))
        measure(tracer, result)


def report() -> None:
    for data in CATALOG:
        rows: list[tuple[Any, ...]] = []
        for model in ["ensemble", *QUICK, *NEURAL, *SAMPLED]:
            if not (paths := sorted((FOLDER / data).glob(f"{model}-*.json"))):
                continue
            found = pd.DataFrame([json.loads(path.read_text()) for path in paths])
            mean, spread = found.mean(), f" ± {100 * found['auc'].std():.2f}" * (len(found) > 1)
            name = deepirt.load(paths[0].with_suffix("")).name if model == "ensemble" else model
            name += "" if found["converged"].all() else " (not converged)"
            shares = (f"{100 * mean[key]:.1f}" for key in ("calibration", "wrong way"))
            rows.append(
                (
                    -mean["auc"],
                    name,
                    f"{100 * mean['auc']:.2f}{spread}",
                    f"{mean['loss']:.4f}",
                    *shares,
                    f"{found['seconds'][0]:.1f}",
                )
            )
        print(f"\n### {data}")
        header("model", "AUC", "loss", "calibration", "wrong way", "seconds")
        for cells in sorted(rows):
            row(*cells[1:])


def main() -> None:
    def jobs(models: list[str]) -> list[Any]:
        return [delayed(train)(data, *run) for run in first_runs(models) for data in CATALOG]

    ensembles = [delayed(combine)(data, seed) for data in CATALOG for seed in range(SEEDS)]
    for work in jobs(QUICK + NEURAL), jobs(SAMPLED), ensembles:
        Parallel(n_jobs=-1, batch_size=1)(work)


if __name__ == "__main__":
    if "--report" not in sys.argv:
        main()
    report()
