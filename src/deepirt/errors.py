"""The one error that users are meant to see."""

import math
from collections.abc import Collection
from typing import Any


class DeepIRTError(ValueError):
    """Names a cause and its mend. The command line prints it without a traceback."""


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise DeepIRTError(f"{name} is {value!r}; set it to a whole number {span}.")


def check_number(name: str, value: Any, least: float = 0, below: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value < below:
        limit = "" if below == math.inf else f" and below {below}"
        raise DeepIRTError(f"{name} is {value!r}; set it to a number of at least {least}{limit}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        listed = ", ".join(str(c).lower() if isinstance(c, bool) else str(c) for c in choices)
        raise DeepIRTError(f"{name} is {value!r}; choose one of: {listed}.")
