"""Practice IRT against boosted trees on nine real logs: python benchmarks/practice.py TIMED

TIMED is a folder with cloze, ednet_small, algebra05 and dbe_kt22 as NAME.csv.gz; docs/practice.md
names their sources. Every model has its defaults, the default split and no refit. The seconds run
from a log in memory to its test score, in a process that has fitted each model once already.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import geometric_mean, mean

from common import header, row
from deepirt.cli import config
from deepirt.training import job
from deepirt.training.settings import Settings

TIMED = ["cloze", "ednet_small", "algebra05", "dbe_kt22"]
LOGS = [*TIMED, "fsai", "statics2011", "assist2009", "assist2015", "assist2017"]
MODELS = {
    "gbm": ["model=gbm"],
    "practice_irt": ["model=practice_irt"],
    "freed": ["model=practice_irt", "model.monotone=false"],
}


def settings_for(timed: Path, name: str, *more: str) -> Settings:
    path = timed / f"{name}.csv.gz"
    data = ["data=file", f"data.path={path}"] if name in TIMED else [f"data={name}"]
    return Settings.parse(config.compose([*data, "trainer.enable_progress_bar=false", *more]))


def measure(timed: Path, name: str, model: str, seed: int) -> dict[str, float]:
    settings = settings_for(timed, name, *MODELS[model], f"seed={seed}")
    log = job.load(settings)
    start = time.perf_counter()
    cpu_start = time.process_time()
    metrics = job.run(settings, None, log).metrics
    return {
        "auc": 100 * metrics["test"]["auc"],
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
    }


def runs(options: argparse.Namespace, name: str, model: str) -> list[dict[str, float]]:
    """The trees draw nothing at random by default, so one seed stands for all."""
    found = []
    for seed in range(1 if model == "gbm" else options.seeds):
        kept = options.keep / f"{name}-{model}-{seed}.json" if options.keep else None
        if kept and kept.exists():
            found.append(json.loads(kept.read_text()))
            continue
        found.append(measure(options.timed, name, model, seed))
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(found[-1]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timed", type=Path)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=LOGS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for results, to resume from")
    options = parser.parse_args()
    for model in options.models:  # compiles the kernels, and imports what the model needs
        job.run(settings_for(options.timed, "simulated_forgetting", *MODELS[model]))

    models = options.models
    header("test AUC × 100", *models, *(f"{model}, s" for model in models))
    aucs: dict[str, list[float]] = {model: [] for model in models}
    seconds: dict[str, list[float]] = {model: [] for model in models}
    for name in options.logs:
        for model in models:
            found = runs(options, name, model)
            aucs[model].append(mean(run["auc"] for run in found))
            seconds[model].append(mean(run["seconds"] for run in found))
        row(name, *(f"{aucs[m][-1]:.2f}" for m in models), *(seconds[m][-1] for m in models))
    row(
        "mean (of seconds, geometric)",
        *(f"{mean(aucs[model]):.2f}" for model in models),
        *(geometric_mean(seconds[model]) for model in models),
    )


if __name__ == "__main__":
    main()
