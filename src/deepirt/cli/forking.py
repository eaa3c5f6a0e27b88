"""Puts other cores to work, in copies of this process.

A copy starts at once, with its libraries imported and its log read, where a fresh process would
take seconds. As in torch's own data loaders, each copy must keep to one thread.
"""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive it


def run_each(task: Callable[[int], object], count: int, processes: int) -> None:
    """Calls task(n) for each n below `count`, from the last down, each in whichever copy is free.

    An interruption stops every copy. One that is killed loses only the task that it had.
    """
    context = multiprocessing.get_context("fork")
    remaining = context.Value("q", count)
    arguments = task, remaining, os.getpid()
    workers = [context.Process(target=_work, args=arguments) for _ in range(min(processes, count))]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    finally:
        running = [worker for worker in workers if worker.is_alive()]
        for worker in running:
            worker.terminate()
        for worker in running:
            worker.join()


@contextmanager
def meanwhile(task: Callable[[], object]) -> Iterator[None]:
    """A copy does `task` until the block ends. It must be one that the block can do without."""

    def attempt() -> None:
        _become_copy()
        with suppress(Exception, KeyboardInterrupt):
            task()

    helper = multiprocessing.get_context("fork").Process(target=attempt)
    helper.start()
    try:
        yield
    finally:
        helper.kill()
        helper.join()


def _become_copy() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on, once
    torch.set_num_threads(1)
    gc.freeze()  # searching the parent's objects for garbage would copy their memory


def _work(task: Callable[[int], object], remaining: Any, parent: int) -> None:
    _become_copy()
    with suppress(KeyboardInterrupt):
        while os.getppid() == parent:
            with remaining.get_lock():
                remaining.value -= 1
                number = remaining.value
            if number < 0:
                return
            task(number)
