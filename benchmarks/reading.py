"""From a file to a log: python benchmarks/reading.py [--released TREE] [--rows N] [FORMAT ...]

First a large CSV, beside `pandas.read_csv` and beside an earlier checkout of deepirt, with JSON
Lines of the same answers. Then each format at two sizes, of which the larger is ten times the
smaller. Memory is the process's peak beyond its imports.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pandas as pd

from common import apart, header, peak_mb, row
from reading_files import FORMATS

LARGE = ["csv by student", "csv", "csv with dates", "json lines"]
TURNS = 3


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def write(name: str, path: Path, rows: int) -> None:
    FORMATS[name](path, rows)


def read(path: Path, tree: Path | None = None) -> Cost:
    """With the deepirt of the checkout `tree`, or else with the installed one."""
    if tree is not None:
        sys.path.insert(0, str(tree / "src"))
    import deepirt.data.readers

    if tree is not None and not Path(deepirt.__file__).is_relative_to(tree):
        raise SystemExit(f"{tree} holds no src/deepirt.")
    before = peak_mb()
    start = time.perf_counter()
    deepirt.read(path)
    return Cost(time.perf_counter() - start, peak_mb() - before)


def read_with_pandas(path: Path) -> float:
    start = time.perf_counter()
    pd.read_csv(path)
    return time.perf_counter() - start


def side_by_side(path: Path, rows: int, released: Path | None) -> None:
    header(
        f"{rows:,} rows", "read_csv, s", "released, s", "deepirt.read, s", "of released", "of csv"
    )
    today = {}
    for name in LARGE:
        apart(write, name, path, rows)
        is_csv = name.startswith("csv")
        ours = []
        theirs = []
        for _ in range(TURNS):
            ours.append(apart(read, path).seconds)
            if released is not None and is_csv:
                theirs.append(apart(read, path, released).seconds)
        today[name] = median(ours)
        row(
            name,
            apart(read_with_pandas, path) if is_csv else "",
            median(theirs) if theirs else "",
            today[name],
            today[name] / median(theirs) if theirs else "",
            "" if is_csv else today[name] / today["csv"],
        )


def growth(name: str, rows: int) -> None:
    costs = []
    for size in rows // 10, rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log")
            apart(write, name, path, size)
            costs.append(apart(read, path))
    small, large = costs
    times = [small.seconds, large.seconds, large.seconds / small.seconds]
    row(name, *times, small.megabytes, large.megabytes, large.megabytes / max(small.megabytes, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("formats", nargs="*", help="only the growth of these")
    parser.add_argument("--released", type=Path, help="an earlier checkout, to time beside this")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the large CSV")
    parser.add_argument("--growth-rows", type=int, default=500_000, help="0 skips the formats")
    args = parser.parse_args()
    if not args.formats:
        with tempfile.TemporaryDirectory() as folder:
            side_by_side(Path(folder, "log"), args.rows, args.released and args.released.resolve())
    if args.growth_rows:
        sizes = [f"{args.growth_rows // 10:,}", f"{args.growth_rows:,}"]
        seconds = [f"{size}, s" for size in sizes]
        header("format", *seconds, "ratio", *(f"{size}, MB" for size in sizes), "ratio")
        for name in args.formats or FORMATS:
            growth(name, args.growth_rows)


if __name__ == "__main__":
    main()
