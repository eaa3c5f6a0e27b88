"""What each command does, apart from `train`. A docstring is its command's help."""

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from deepirt import api
from deepirt.errors import DeepIRTError


def _options(args: Namespace) -> dict[str, Any]:
    """Reading options, spelled as in training: data.columns.student=..."""
    import yaml

    options: dict[str, Any] = {}
    for setting in args.settings:
        key, _, text = setting.removeprefix("data.").partition("=")
        text = text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
        if key.startswith("columns."):
            column = False if text.lower() == "false" else text
            options.setdefault("columns", {})[key.removeprefix("columns.")] = column
        elif key == "right":
            options[key] = [value.strip(" '\"") for value in text.strip("[]").split(",")]
        else:
            options[key] = yaml.safe_load(text) if key in ("pass_mark", "day_first") else text
    return options


def _in_catalog(name: str | None) -> bool:
    from deepirt.data.catalog import CATALOG

    return name in CATALOG and not Path(name).exists()


def _run_and_log(args: Namespace) -> tuple[Any, Any]:
    from deepirt.data import catalog, summary

    output = getattr(args, "output", None)
    if (
        output
        and args.file
        and output.exists()
        and Path(args.file).exists()
        and output.samefile(args.file)
    ):
        raise DeepIRTError(f"{output} is the log itself. Choose another name for the output.")
    tracer = api.load(args.run)
    log = (
        catalog.load(args.file)
        if _in_catalog(args.file)
        else tracer.read(args.file, **_options(args))
    )
    notes = summary.brief(log), tracer.unseen(log), tracer.metrics.get("caveat")
    print(*filter(None, notes), sep="\n", file=sys.stderr)
    return tracer, log


def inspect(args: Namespace) -> None:
    """Show what a file holds, and how it is read."""
    from deepirt.data import catalog, summary
    from deepirt.data.readers import read_log

    log = (
        catalog.load(args.file) if _in_catalog(args.file) else read_log(args.file, **_options(args))
    )
    print(summary.describe(log))


def evaluate(args: Namespace) -> None:
    """Score a model on new answers.

    Without FILE, on the answers that its run held out.
    """
    from deepirt.inference.scores import in_words

    tracer, log = _run_and_log(args)
    found = tracer.score(log if args.file else None)
    print(json.dumps(found) if args.json else in_words(found))


def predict(args: Namespace) -> None:
    """Write each answer's prediction, as CSV or Parquet."""
    from deepirt.explain.tables import write_table

    tracer, log = _run_and_log(args)
    write_table((part.assign(row=part.index + 1) for part in tracer.predictions(log)), args.output)
    print(f"Wrote {args.output}")


def knowledge(args: Namespace) -> None:
    """Write what each student knows of each skill, as CSV or Parquet.

    FILE defaults to the run's own log.
    """
    from deepirt.explain.tables import write_table
    from deepirt.inference.knowledge import tables

    tracer, log = _run_and_log(args)
    write_table(tables(tracer.committee, log.only(args.students), args.every_step), args.output)
    print(f"Wrote {args.output}")


def explain(args: Namespace) -> None:
    """Write a page that explains a model, with its tables.

    FILE defaults to the run's own log.
    """
    report = api.report(*_run_and_log(args), args.students, args.skills)
    print(f"Wrote {report.save(args.output, args.figures)}")


def compare(args: Namespace) -> None:
    """Compare sweeps and runs: a page, with CSV, Markdown and LaTeX tables."""
    from deepirt.experiments.compare.report import compare

    comparison = compare(list(map(Path, args.sweep_or_run)), args.output, args.wandb)
    print(comparison.tables["scores"].to_string(index=False))
    for note in comparison.notes:
        print(f"Note on {note}")
    print(f"Wrote {args.output / 'report.html'}")
    if comparison.wandb:
        print(comparison.wandb)


def ensemble(args: Namespace) -> None:
    """Combine runs, or the folds of a sweep's best trial, into one model."""
    from deepirt.experiments.ensemble import save

    tracer = api.ensemble(args.sweep_or_run, args.weights_from)
    save(tracer, args.output)
    print(repr(tracer).strip("<>").removeprefix("Tracer "), f"Saved in {args.output}", sep="\n")


def study(args: Namespace) -> None:
    """Ask whether students or skills matter more, with individualized BKT.

    FILE may be a catalog set's name. Takes training's settings, such as model.fit.draws=1000.
    """
    from deepirt.cli import config
    from deepirt.experiments.bkt_study import run as bkt_study

    typed = list(map(config.as_typed, args.settings))
    if not args.file and not any(setting.startswith("data=") for setting in typed):
        raise DeepIRTError("Name a log, or a data set such as assist2009.")
    named = (
        {"data": args.file} if _in_catalog(args.file) else {"data": "file", "data.path": args.file}
    )
    first = ["logger=csv", "refit_epochs=1", *(config.as_overrides(named) if args.file else [])]
    configs = {}
    for name in bkt_study.MODELS:
        sampled = name not in ("bkt", "ibkt")
        own = [setting for setting in typed if sampled or not setting.startswith("model.fit.")]
        configs[name] = config.compose([*first, f"model={name}", *own])
    verdict = bkt_study.run(configs, args.output, lambda line: print(line, flush=True))
    print(verdict, f"Wrote {args.output / 'report.html'}", sep="\n")
