"""Validate each quick model, test the best, train it on everyone, and write it all down."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from deepirt import outputs
from deepirt.data import source
from deepirt.data.log import Log
from deepirt.errors import DeepIRTError
from deepirt.experiments.auto import choice, leaderboard
from deepirt.experiments.auto.choice import Validated
from deepirt.explain import report
from deepirt.explain.page import PAGE
from deepirt.explain.tables import write_csv
from deepirt.inference.tracer import Tracer
from deepirt.run_files import RunFiles
from deepirt.training import job
from deepirt.training.settings import Settings

CANDIDATES = ("practice_irt", "gbm", "best_lr", "elo", "irt")
MONOTONE = ("practice_irt", "irt")  # a right answer never lowers their later predictions
MODEL = "model"  # the run's directory, in the output's


class Auto(NamedTuple):
    """What `deepirt.auto` returns.

    Attributes:
        tracer: the chosen model, trained on everyone. It has no score of its own.
        leaderboard: what leaderboard.csv holds.
        page: the path of report.html.
    """

    tracer: Tracer
    leaderboard: pd.DataFrame
    page: Path


def run(
    candidates: dict[str, Settings], log: Log, folder: Path, say: Callable[[str], None]
) -> Auto:
    """Chooses a model for a log, and writes it with its report.

    Args:
        candidates: the settings of each model, by name, all with the same `data`.
        log: the answers that those settings name.
        folder: gets the report, the leaderboard and the model.
        say: takes a line of progress.
    """
    first = next(iter(candidates.values()))
    parts = source.split(log, first.data)
    if not len(parts.test):
        raise DeepIRTError(
            "auto scores its choice on test students before it trains on everyone. Leave "
            "data.test_fraction above 0."
        )
    inputs = report.input_files(source.record(log, parts, first.data), log)
    _check_free(folder, inputs)

    folds = choice.count_folds(log, parts, first)
    validated = []
    for name, settings in candidates.items():
        candidate = choice.validate(name, settings, log, folds)
        say(f"{name}: validation loss {candidate.scores['loss']:.4f} ({candidate.seconds:.1f} s)")
        validated.append(candidate)
    ranked = choice.ranked(validated)
    best = ranked[0]

    say(f"Chose {best.name}. Testing it, and then training it on everyone.")
    tested = choice.test(best, log, parts)
    table = leaderboard.table(ranked, tested)

    # Nothing takes its place until both the model and the report are whole.
    with (
        outputs.report(folder, inputs) as staged,
        outputs.report(folder / MODEL, inputs, kind="model") as staged_model,
    ):
        tracer = _train_on_everyone(best, log, staged_model)
        write_csv(table, staged / leaderboard.FILE)
        report.Report(tracer, log, tested=tested).write(
            staged,
            template="auto.html",
            chosen=best.name,
            leaderboard=leaderboard.shown(table),
            tested=tested.metrics,
            interval=leaderboard.auc_interval(tested, log, parts.test),
            parts=parts,
            folds=folds,
            validated_on=best.scores["answers"],
            is_monotone=best.name in MONOTONE,
            by_time=first.data.split == "time",
        )
        _check_free(folder, inputs)
    return Auto(tracer, table, folder / PAGE)


def _check_free(folder: Path, inputs: list[Path]) -> None:
    outputs.check_report(folder, [leaderboard.FILE, *report.FILES], inputs)
    run = RunFiles(folder / MODEL)
    if run.folder.is_symlink() or run.folder.is_file():
        outputs.claim(folder, [MODEL])
    of_a_run = [run.config, run.data, run.split, *run.after_the_start()]
    names = [path.name for path in of_a_run if path.parent == run.folder]
    outputs.check_report(run.folder, names, inputs, kind="model")


def _train_on_everyone(best: Validated, log: Log, folder: Path) -> Tracer:
    data = {"test_fraction": 0, "own_split": False, "cut": None}
    settings = choice.changed(best.settings, data, refit_epochs=best.epochs)
    tracer = job.run(settings, folder, log)
    RunFiles(folder).lock.unlink(missing_ok=True)
    return tracer
