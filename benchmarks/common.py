"""What the benchmarks share: measuring in fresh processes, and printing tables."""

import multiprocessing
import os
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

PAPER_SETS = ["assist2009_paper", "assist2015", "statics2011", "synthetic", "fsai"]


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """Runs in a process of its own, so that no side inherits the other's memory or threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_mb(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss / 1024


def seconds(function: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: Any) -> None:
    shown: Sequence[str] = [_number(c) if isinstance(c, float) else str(c) for c in cells]
    print("| " + " | ".join(shown) + " |", flush=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
