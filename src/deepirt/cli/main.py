"""The command line. Each command imports what it needs, so `--help` is instant."""

import argparse
import gc
import io
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import deepirt
from deepirt.cli import commands, interrupts, process
from deepirt.errors import DeepIRTError

_SETTING = re.compile(r"\+*((data|model|logger|trainer)(\.[\w.]+)?|seed|threads)=")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("deepirt", description="Fast, explainable knowledge tracing.")
    parser.add_argument("--version", action="version", version=deepirt.__version__)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    choices.add_parser("train", help="train a model, or with -m, a sweep")

    command = _add_command(choices, commands.auto, output="DIR")
    _add_file(command)

    command = _add_command(choices, commands.inspect)
    _add_file(command)

    command = _add_command(choices, commands.analyze, output="DIR")
    _add_file(command)

    command = _add_command(choices, commands.evaluate)
    _add_run(command)
    _add_file(command, optional=True)
    command.add_argument("--json", action="store_true", help="print the metrics as JSON")

    command = _add_command(choices, commands.predict, output="OUT")
    _add_run(command)
    _add_file(command)

    command = _add_command(choices, commands.knowledge, output="OUT")
    _add_run(command)
    _add_file(command, optional=True)
    command.add_argument("--students", nargs="+", metavar="ID")
    command.add_argument(
        "--every-step", action="store_true", help="after each answer, not the last alone"
    )
    command.add_argument(
        "--time", type=_moment, help="as of this moment: 2026-09-01T08:00, or seconds as in the log"
    )
    command.add_argument(
        "--threshold", type=float, metavar="CHANCE", help="the chance that counts as mastery"
    )

    command = _add_command(choices, commands.explain, output="DIR")
    _add_run(command)
    _add_file(command, optional=True)
    command.add_argument("--students", nargs="+", metavar="ID", help="whom the page shows")
    command.add_argument(
        "--skills", nargs="+", metavar="SKILL", help="whose difficulties are compared"
    )
    command.add_argument("--figures", nargs="+", default=(), choices=["png", "svg", "pdf"])

    command = _add_command(choices, commands.compare, output="DIR")
    command.add_argument("sweep_or_run", metavar="SWEEP_OR_RUN", nargs="+")
    command.add_argument("--wandb", action="store_true", help="also publish a W&B report")

    command = _add_command(choices, commands.ensemble, output="DIR")
    command.add_argument("sweep_or_run", metavar="SWEEP_OR_RUN", nargs="+")
    command.add_argument(
        "--weights-from", metavar="FILE", help="answers of students no member has seen"
    )
    _add_imports(command)

    command = _add_command(choices, commands.export, output="DIR")
    _add_run(command)

    command = _add_command(choices, commands.study, output="DIR")
    _add_file(command, optional=True)
    return parser


def _moment(text: str) -> float | datetime:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no time; write 2026-09-01T08:00, or seconds")


def _add_command(
    choices: Any, function: Callable[[argparse.Namespace], None], output: str = ""
) -> argparse.ArgumentParser:
    """The function's name is the command's, and its docstring is the help."""
    description = function.__doc__ or ""
    summary = description.splitlines()[0].rstrip(".").replace("%", "%%")
    command = choices.add_parser(
        function.__name__, help=summary[0].lower() + summary[1:], description=description
    )
    command.set_defaults(function=function, imports=[])
    if output:
        command.add_argument("-o", "--output", type=Path, required=True, metavar=output)
    return command


def _add_run(command: argparse.ArgumentParser) -> None:
    command.add_argument("run", metavar="RUN")
    _add_imports(command)


def _add_imports(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--import",
        dest="imports",
        action="append",
        metavar="MODULE",
        help="a module that you trust, which defines the run's model",
    )


def _add_file(command: argparse.ArgumentParser, optional: bool = False) -> None:
    command.add_argument("file", metavar="FILE", nargs="?" if optional else None)
    command.epilog = "Settings such as data.columns.student=NAME say how to read FILE."


def _dispatch(arguments: list[str]) -> None:
    if arguments[:1] == ["train"]:
        from deepirt.cli.train import train

        train(arguments[1:])
        return
    others = [argument for argument in arguments if not _SETTING.match(argument)]
    args = _parser().parse_args(others or ["--help"])
    args.settings = [argument for argument in arguments if _SETTING.match(argument)]
    if args.settings and "file" not in args:
        raise DeepIRTError(f"This command takes no setting such as {args.settings[0]}.")
    for module in args.imports:
        commands.import_module(module)
    args.function(args)


def run(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may not have an id's letters
    try:
        with interrupts.heeded(), process.library_settings(), process.notes_shown():
            _dispatch(arguments)
    except DeepIRTError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. Allow the job more, or use a smaller model or batch.")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


def main(*command: str) -> None:
    """`run`, as a process of its own.

    Importing torch and Lightning makes a million objects, none of them garbage. Searching them
    again and again slows a short command. A sweep, which makes garbage, turns it back on.
    """
    gc.set_threshold(10_000, 10, 100)
    run([*command, *sys.argv[1:]])
    if "triton" not in sys.modules:  # which would report its uncollected objects as leaks
        gc.freeze()  # Python searches them once more as it exits
