"""Notices when other programs want this process's cores, and stops its threads from spinning.

Between two operations, GNU OpenMP's threads spin for milliseconds. That suits a quiet machine. On
a busy one they hold the very cores that they are waiting for, and a step takes 20 times as long.
OpenMP reads its settings only as torch loads. But as its manual says under GOMP_SPINCOUNT, it all
but stops spinning while it has more threads than there are cores. So while the machine is crowded,
it is given a team that sleeps. Work is cut up as before, so no result changes.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

GLANCE = 0.05  # seconds over which the threads are observed
SECOND_GLANCE = 0.02  # after a hold, when the spinning is likely to be costly again
# Seconds between two glances at a crowded machine. They triple while it stays so.
SHORTEST_HOLD = 0.3
LONGEST_HOLD = 2.7
CROWDED = 0.25  # cores' worth of waiting. One busy neighbour causes 0.5 or more.

_THREADS = Path("/proc/self/task")
_watching = threading.Lock()
_one_core = threading.Event()


class Usage(NamedTuple):
    """Of one thread, in seconds or as shares of the time."""

    running: float
    waiting: float  # ready to run, with no core free


def has_one_core() -> bool:
    """Whether so little of the machine is left that a kernel is quickest on one thread."""
    return _one_core.is_set()


@contextmanager
def watched() -> Iterator[None]:
    """Watches during the block, on Linux, and leaves nothing behind. Blocks may nest."""
    if not _THREADS.is_dir() or not _watching.acquire(blocking=False):
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=[done], name="crowding", daemon=True)
    try:
        watcher.start()
        yield
    finally:
        done.set()
        _watching.release()
        if watcher.is_alive():
            watcher.join()


def _watch(done: threading.Event) -> None:
    hold = SHORTEST_HOLD
    while not done.is_set():
        seconds = GLANCE if hold == SHORTEST_HOLD else SECOND_GLANCE
        active = [usage for usage in _glance(done, seconds) if sum(usage) > 0.2]
        if len(active) < 2 or sum(usage.waiting for usage in active) < CROWDED:
            hold = SHORTEST_HOLD
            continue
        if sum(usage.running for usage in active) < 2:
            _one_core.set()
        holder = threading.Thread(target=_hold_team, args=[done, hold], daemon=True)
        holder.start()
        holder.join()
        _one_core.clear()
        hold = min(3 * hold, LONGEST_HOLD)


def _glance(done: threading.Event, least: float) -> list[Usage]:
    """How each other thread spends the next `least` seconds or so."""
    start = time.monotonic()
    cpu_start = time.thread_time()
    before = _usage_so_far()
    cost = time.thread_time() - cpu_start  # hundreds of threads take a while to read
    if done.wait(max(least, 30 * cost)):
        return []
    after = _usage_so_far()
    seconds = time.monotonic() - start
    shares = []
    for thread in before.keys() & after.keys():
        running = after[thread].running - before[thread].running
        waiting = after[thread].waiting - before[thread].waiting
        shares.append(Usage(running / seconds, waiting / seconds))
    return shares


def _usage_so_far() -> dict[str, Usage]:
    found = {}
    for thread in _THREADS.iterdir():
        # The thread may have just ended, and some sandboxes keep no such figures.
        with suppress(OSError, ValueError):
            running, waiting, _ = (thread / "schedstat").read_bytes().split()
            found[thread.name] = Usage(int(running) / 1e9, int(waiting) / 1e9)
    found.pop(str(threading.get_native_id()), None)
    return found


def _hold_team(done: threading.Event, seconds: float) -> None:
    """OpenMP keeps a team for each thread that has used it, until that thread ends."""
    torch_library = getattr(sys.modules.get("torch._C"), "__file__", None)
    if torch_library:
        openmp = ctypes.CDLL(torch_library)  # a symbol is also sought in what that links to
        if hasattr(openmp, "GOMP_parallel"):
            no_work = openmp.omp_get_thread_num
            openmp.GOMP_parallel(no_work, None, openmp.omp_get_num_procs() + 1, 0)
    done.wait(seconds)
