"""What the benchmarks share: measuring in fresh processes, and printing tables."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

PAPER_SETS = ["assist2009_paper", "assist2015", "statics2011", "synthetic", "fsai"]


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """Runs in a process of its own, so that no side inherits the other's memory or threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_mb() -> float:
    """From /proc: getrusage would count the parent's peak from before this process began."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def command(*arguments: Any) -> tuple[float, float]:
    """A command's seconds and peak megabytes."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, arguments)), stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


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
