"""What each command does, apart from `train`. A docstring is its command's help."""

from __future__ import annotations

import importlib
import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from deepirt import api, outputs
from deepirt.errors import DeepIRTError

if TYPE_CHECKING:
    import pandas as pd

    from deepirt.data.log import Log
    from deepirt.inference.tracer import Tracer


class Opened(NamedTuple):
    tracer: Tracer
    log: Log


def import_module(name: str) -> None:
    """For `--import`. The working directory is searched too, last and only for now."""
    sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(name)
    except (ImportError, ValueError, TypeError) as error:
        raise DeepIRTError(
            f"Cannot import {name} ({error}). Install its package, or add its folder to PYTHONPATH."
        ) from error
    finally:
        sys.path.remove(str(Path.cwd()))


def _options(args: Namespace) -> dict[str, Any]:
    """Reading options, spelled as in training: data.columns.student=..."""
    import yaml

    options: dict[str, Any] = {}
    for setting in args.settings:
        key, _, text = setting.removeprefix("data.").partition("=")
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            text = text[1:-1]
        if key.startswith("columns."):
            column = False if text.lower() == "false" else text
            options.setdefault("columns", {})[key.removeprefix("columns.")] = column
        elif key in ("right", "features", "item_vectors"):
            options[key] = [value.strip(" '\"") for value in text.strip("[]").split(",")]
        elif key in ("pass_mark", "day_first"):
            options[key] = yaml.safe_load(text)
        else:
            options[key] = text
    return options


def _in_catalog(name: str | None) -> bool:
    from deepirt.data import catalog

    return catalog.is_meant(name)


def _refuse_settings_without_a_file(args: Namespace) -> None:
    if args.settings and (not args.file or _in_catalog(args.file)):
        raise DeepIRTError(f"{args.settings[0]} says how to read a file. Name one as FILE.")


def _open(args: Namespace) -> Opened:
    from deepirt.data import catalog, summary

    _refuse_settings_without_a_file(args)
    tracer = api.load(args.run)
    if _in_catalog(args.file):
        log = catalog.load(args.file)
    else:
        log = tracer.read(args.file, **_options(args))
    for note in summary.brief(log), tracer.unseen(log), tracer.metrics.get("caveat"):
        if note:
            print(note, file=sys.stderr)
    return Opened(tracer, log)


def _write_table(frames: Iterable[pd.DataFrame], args: Namespace, tracer: Tracer) -> None:
    from deepirt.explain.tables import check_table_name, write_table

    check_table_name(args.output)
    named = [args.file, *_options(args).values()]
    inputs = [Path(name) for name in named if isinstance(name, str)]
    with outputs.table(args.output, [*inputs, *tracer.files.values()]) as staged:
        write_table(frames, staged)
    print(f"Wrote {args.output}")


def auto(args: Namespace) -> None:
    """Choose a model for a log, test it, train it on everyone, and write a report.

    FILE may be a catalog set's name. Also takes settings for the split, such as data.split=time.
    """
    from deepirt.cli import auto as command
    from deepirt.cli import config
    from deepirt.experiments.auto import leaderboard

    typed = [config.as_typed(setting) for setting in args.settings]
    found = command.run(args.file, typed, args.output, lambda line: print(line, flush=True))
    print(leaderboard.shown(found.leaderboard).to_string(index=False))
    print(f"Wrote {found.page}, and the model to {args.output / 'model'}")


def inspect(args: Namespace) -> None:
    """Show what a file holds, and how it is read."""
    from deepirt.data import catalog, summary
    from deepirt.data.readers import read_log

    _refuse_settings_without_a_file(args)
    if _in_catalog(args.file):
        log = catalog.load(args.file)
    else:
        log = read_log(args.file, **_options(args))
    print(summary.describe(log))


def analyze(args: Namespace) -> None:
    """Find the students who need help and the items that are broken, with no model.

    Writes a page, with items.csv, students.csv and skills.csv.
    """
    from deepirt.data import catalog, summary

    _refuse_settings_without_a_file(args)
    source = catalog.load(args.file) if _in_catalog(args.file) else args.file
    analysis = api.analyze(source, **_options(args))
    print(summary.brief(analysis.log), file=sys.stderr)
    page = analysis.save(args.output)
    print(analysis.flagged())
    print(f"Wrote {page}")


def evaluate(args: Namespace) -> None:
    """Score a model on new answers.

    Without FILE, on the answers that its run held out.
    """
    from deepirt.inference.scores import in_words

    tracer, log = _open(args)
    found = tracer.score(log if args.file else None)
    print(json.dumps(found) if args.json else in_words(found))


def predict(args: Namespace) -> None:
    """Write each answer's prediction, as CSV or Parquet."""
    tracer, log = _open(args)
    frames = (frame.assign(row=frame.index + 1) for frame in tracer.predictions(log))
    _write_table(frames, args, tracer)


def knowledge(args: Namespace) -> None:
    """Write what each student knows of each skill, as CSV or Parquet.

    FILE defaults to the run's own log.
    """
    from deepirt.inference.knowledge import tables
    from deepirt.inference.uncertainty import THRESHOLD

    tracer, log = _open(args)
    log = log.only(args.students)
    threshold = THRESHOLD if args.threshold is None else args.threshold
    frames = tables(tracer.ensemble, log, args.every_step, time=args.time, threshold=threshold)
    _write_table(frames, args, tracer)


def explain(args: Namespace) -> None:
    """Write a page that explains a model, with its tables.

    FILE defaults to the run's own log.
    """
    from deepirt.explain.report import FILES

    outputs.check_report(args.output, FILES)
    tracer, log = _open(args)
    report = api.report(tracer, log, args.students, args.skills)
    print(f"Wrote {report.save(args.output, args.figures)}")


def compare(args: Namespace) -> None:
    """Say which model is best, and how sure that is, with a page and tables for papers."""
    comparison = api.compare(args.sweep_or_run)
    published = comparison.save(args.output, args.wandb)
    print(comparison, end="\n\n")
    print(f"Wrote {args.output / 'report.html'}")
    if published:
        print(published)


def ensemble(args: Namespace) -> None:
    """Combine runs, or the folds of a sweep's best trial, into one model."""
    from deepirt.experiments.ensemble import save

    tracer = api.ensemble(args.sweep_or_run, args.weights_from)
    save(tracer, args.output)
    print(repr(tracer).strip("<>").removeprefix("Tracer "), f"Saved in {args.output}", sep="\n")


def export(args: Namespace) -> None:
    """Write a model for ONNX Runtime, to serve live students without torch.

    Writes model.onnx and vocabulary.json, once the model has proved equal to the run's.
    """
    print(f"Wrote {api.export(args.run, args.output)}")


def study(args: Namespace) -> None:
    """Ask whether students or skills matter more, with individualized BKT.

    FILE may be a catalog set's name. Takes training's settings, such as model.fit.draws=16000.
    """
    from deepirt.cli import config
    from deepirt.experiments.bkt_study import resume
    from deepirt.experiments.bkt_study import run as bkt_study
    from deepirt.training.settings import Settings

    typed = [config.as_typed(setting) for setting in args.settings]
    first = ["logger=csv", "refit_epochs=1"]
    if _in_catalog(args.file):
        first += config.as_overrides({"data": args.file})
    elif args.file:
        first += config.as_overrides({"data": "file", "data.path": args.file})
    elif not any(setting.startswith("data=") for setting in typed):
        raise DeepIRTError("Name a log, or a data set such as assist2009.")
    jobs = {}
    for name in bkt_study.MODELS:
        is_sampled = name not in ("bkt", "ibkt")
        own = [setting for setting in typed if is_sampled or not setting.startswith("model.fit.")]
        kept = config.as_overrides(resume.kept_settings(args.output / name))
        jobs[name] = Settings.parse(config.compose([*first, f"model={name}", *kept, *own]))
    verdict = bkt_study.run(jobs, args.output, lambda line: print(line, flush=True))
    print(verdict)
    print(f"Wrote {args.output / 'report.html'}")
