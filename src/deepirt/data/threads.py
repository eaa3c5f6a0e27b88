"""Columns side by side: NumPy and Arrow let go of the interpreter while they work."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

WORTH_IT = 200_000  # rows


def each(function: Callable[[Any], Any], columns: Iterable[Any], rows: int) -> list[Any]:
    if rows < WORTH_IT:
        return list(map(function, columns))
    with ThreadPoolExecutor(min(pa.cpu_count(), 4)) as pool:  # more would only raise peak memory
        return list(pool.map(function, columns))
