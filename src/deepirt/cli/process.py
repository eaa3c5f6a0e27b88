"""The settings that libraries take only from the environment, and our own lines of output."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from deepirt.ops.runtime import crowding


@contextmanager
def library_settings() -> Iterator[None]:
    """Sets those that the user has not, and keeps idle threads off a busy machine's cores.

    All is taken back afterwards.
    """
    wanted = {"WANDB_ERROR_REPORTING": "false"}  # which is on by default, even offline
    wanted["ORT_DISABLE_TELEMETRY"] = "1"  # as is ONNX Runtime's
    unset = {name: value for name, value in wanted.items() if name not in os.environ}
    with variables(unset), crowding.watched():
        yield


@contextmanager
def variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def notes_shown() -> Iterator[None]:
    """Prints all that the package logs. Without this, Python prints only its warnings."""
    logger = logging.getLogger("deepirt")
    handler = logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
