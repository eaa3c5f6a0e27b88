"""Hydra imports this module in every application, so the work is imported only when needed."""

from typing import Any

from hydra.plugins.sweeper import Sweeper


class OptunaSweeper(Sweeper):
    def __init__(self, **options: Any) -> None:
        self.options = options

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.given = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from deepirt.cli.multirun import Multirun

        Multirun(*self.given).run(arguments, **self.options)
