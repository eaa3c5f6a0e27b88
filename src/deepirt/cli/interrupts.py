"""Ctrl-C ends a command, wherever it lands.

Python drops an exception that is raised in a finalizer, and a library that is stopped halfway may
raise another in its place. A sweep would then run on, or count the job as failed.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_received: list[int] = []


def interrupt(number: int, _frame: Any) -> None:
    """A signal handler."""
    _received.append(number)
    raise KeyboardInterrupt


@contextmanager
def unmasked() -> Iterator[None]:
    """After a signal, the block ends in KeyboardInterrupt, however else it would have."""
    try:
        yield
    finally:
        if _received:
            raise KeyboardInterrupt from None


@contextmanager
def heeded() -> Iterator[None]:
    """Surrounds a whole command."""
    handler = signal.getsignal(signal.SIGINT)
    report = sys.unraisablehook

    def dropped(error: Any) -> None:
        if error.exc_type is KeyboardInterrupt:
            sys.setprofile(_raise_at_next_call)  # raised from here, it would be dropped again
        else:
            report(error)

    if handler is signal.default_int_handler:  # a shell has background jobs ignore the signal
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = dropped
    try:
        with unmasked():
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook = report
        _received.clear()


def _raise_at_next_call(_frame: Any, event: str, _argument: Any) -> None:
    if event == "call":
        raise KeyboardInterrupt  # which also removes this hook
