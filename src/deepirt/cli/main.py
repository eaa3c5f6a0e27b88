"""The command line. Each command imports what it needs, so `--help` is instant."""

import argparse
import gc
import io
import re
import sys
from pathlib import Path
from typing import Any

from deepirt.cli import commands, interrupts
from deepirt.errors import DeepIRTError

_SETTING = re.compile(r"\+*((data|model|logger|trainer)(\.[\w.]+)?|seed|threads)=")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("deepirt", description="Fast, explainable knowledge tracing.")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    choices.add_parser("train", help="train a model, or with -m, a sweep")

    def command(function: Any, *positionals: str, output: str = "") -> argparse.ArgumentParser:
        summary = function.__doc__.splitlines()[0].rstrip(".").replace("%", "%%")
        sub = choices.add_parser(
            function.__name__, help=summary[0].lower() + summary[1:], description=function.__doc__
        )
        sub.set_defaults(function=function)
        for name in positionals:
            count = "?" if name.startswith("[") else "+" if name.endswith("...") else None
            name = name.strip("[].")
            sub.add_argument(name.lower(), metavar=name, nargs=count)
            if name == "FILE":
                sub.epilog = "Settings such as data.columns.student=NAME say how to read FILE."
        if output:
            sub.add_argument("-o", "--output", type=Path, required=True, metavar=output)
        return sub

    command(commands.inspect, "FILE")
    sub = command(commands.evaluate, "RUN", "[FILE]")
    sub.add_argument("--json", action="store_true", help="print the metrics as JSON")
    command(commands.predict, "RUN", "FILE", output="OUT")
    sub = command(commands.knowledge, "RUN", "[FILE]", output="OUT")
    sub.add_argument("--students", nargs="+", metavar="ID")
    sub.add_argument(
        "--every-step", action="store_true", help="after each answer, not the last alone"
    )
    sub = command(commands.explain, "RUN", "[FILE]", output="DIR")
    sub.add_argument("--students", nargs="+", metavar="ID", help="whom the picker offers")
    sub.add_argument("--skills", nargs="+", metavar="SKILL", help="whose difficulties are compared")
    sub.add_argument("--figures", nargs="+", default=(), choices=["png", "svg", "pdf"])
    sub = command(commands.compare, "SWEEP_OR_RUN...", output="DIR")
    sub.add_argument("--wandb", action="store_true", help="also publish a W&B report")
    sub = command(commands.ensemble, "SWEEP_OR_RUN...", output="DIR")
    sub.add_argument(
        "--weights-from", metavar="FILE", help="answers of students no member has seen"
    )
    command(commands.study, "[FILE]", output="DIR")
    return parser


def _dispatch(arguments: list[str]) -> None:
    if arguments[:1] == ["train"]:
        from deepirt.cli.train import train

        train(arguments[1:])
    else:
        args = _parser().parse_args([a for a in arguments if not _SETTING.match(a)] or ["--help"])
        args.settings = list(filter(_SETTING.match, arguments))
        args.function(args)


def run(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may not have an id's letters
    try:
        with interrupts.heeded():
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
    again and again slows a short command, so only a sweep, which makes garbage too, does it.
    """
    if {"-m", "--multirun"}.isdisjoint(sys.argv):
        gc.set_threshold(10_000, 10, 100)
    run([*command, *sys.argv[1:]])
    if "triton" not in sys.modules:  # which would report its uncollected objects as leaks
        gc.freeze()  # Python searches them once more as it exits
