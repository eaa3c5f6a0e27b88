"""The command line. Each command imports what it needs, so `--help` is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deepirt.errors import DeepIRTError


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """Reading options, spelled as in training: data.columns.student=..."""
    import yaml

    options: dict[str, Any] = {}
    for setting in args.settings:
        key, equals, text = setting.removeprefix("data.").partition("=")
        if not equals:
            raise DeepIRTError(f"Cannot read {setting!r}. Write data.key=value.")
        if key.startswith("columns."):
            column = False if text.lower() == "false" else text.strip("'")
            options.setdefault("columns", {})[key.removeprefix("columns.")] = column
        elif key == "right":
            options[key] = [value.strip() for value in text.strip("[]").split(",")]
        else:
            options[key] = yaml.safe_load(text) if key in ("pass_mark", "day_first") else text
    return options


def _inspect(args: argparse.Namespace) -> None:
    from deepirt.data import catalog, summary
    from deepirt.data.readers import read_log

    named = args.file in catalog.CATALOG
    log = catalog.load(args.file) if named else read_log(args.file, **_options(args))
    print(summary.describe(log))


def _compare(args: argparse.Namespace) -> None:
    from deepirt.experiments.compare import compare

    groups, tables = compare(args.runs, args.output)
    print(tables["scores"].to_string(index=False), f"Wrote {args.output / 'report.html'}", sep="\n")
    if args.wandb:
        from deepirt.experiments.wandb_report import publish

        print(publish(groups, tables["scores"], args.output))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("deepirt", description="Fast, explainable knowledge tracing.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="train a model; -m runs a sweep (see: deepirt train --help)")

    def command(function: Any, help: str, *positionals: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(function.__name__.strip("_"), help=help, description=help)
        sub.set_defaults(function=function)
        for name in positionals:
            sub.add_argument(name.lower(), metavar=name)
        if "FILE" in positionals:
            sub.epilog = "Settings such as data.columns.student=NAME say how to read FILE."
        return sub

    command(_inspect, "show what a file holds, and how it is read", "FILE")
    sub = command(_compare, "compare sweeps and runs: a page, with CSV, Markdown and LaTeX tables")
    sub.add_argument("runs", nargs="+", type=Path, metavar="SWEEP_OR_RUN")
    sub.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    sub.add_argument("--wandb", action="store_true", help="also publish a W&B report")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments[:1] == ["train"]:
            from deepirt.hydra_app import train

            train(arguments[1:])
        else:
            settings = [a for a in arguments if a.startswith("data.") and "=" in a]
            args = _parser().parse_args([a for a in arguments if a not in settings])
            args.settings = settings
            args.function(args)
    except DeepIRTError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
