"""The kernels against this machine's arithmetic peak: python benchmarks/kernel.py

The peak is a loop of independent multiply-adds in registers, on every thread. Work is counted in
float32 operations that each take one lane of a multiply-add unit, without padding: 11.5 for each
cell of memory and step (3 forward, 1.5 to recompute, 7 backward), and 3 for each weight of a
product.
"""

import time
from collections import Counter
from typing import Any

import numpy as np
import torch

from common import PAPER_SETS, header, row, seconds
from deepirt.ops import memory_step
from deepirt.ops.runtime.launch import parallel
from deepirt.ops.runtime.simd import LANES, splat, total
from deepirt.training.adam import Adam
from epoch import fit, settings

ROUNDS = 20_000_000


@parallel
def spin(part: int, parts: int, out: np.ndarray) -> None:
    a, b, c, d, e = splat(1), splat(2), splat(3), splat(4), splat(5)
    f, g, h, i, j, x = splat(6), splat(7), splat(8), splat(9), splat(10), splat(out[part])
    for _ in range(ROUNDS):
        a, b, c, d, e = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x
        f, g, h, i, j = f * x + x, g * x + x, h * x + x, i * x + x, j * x + x
    out[part] = total(a + b + c + d + e + f + g + h + i + j) * 0 + 0.5


def main() -> None:
    threads, spent = torch.get_num_threads(), Counter[str]()
    peak = threads * ROUNDS * 10 * LANES / seconds(lambda: spin(threads, np.full(threads, 0.5)))
    print(f"Peak: {peak / 1e9:.0f} billion multiply-adds a second on {threads} threads")

    def timed(owner: Any, name: str, label: str) -> None:
        function = getattr(owner, name)

        def wrapper(*args: Any) -> None:
            start = time.perf_counter()
            function(*args)
            spent[label] += time.perf_counter() - start
            if name == "follow_students":
                spent["steps"] += len(args[5])

        setattr(owner, name, wrapper)

    timed(memory_step, "follow_students", "scan and head")
    timed(memory_step, "make_tables", "tables")
    timed(memory_step, "tables_back", "tables")
    timed(Adam, "descend", "optimizer")
    labels = "scan and head", "tables", "optimizer"
    header("share of the epoch", *labels, "batching and Python", "scan and head ÷ peak")
    for name in PAPER_SETS:
        config = settings(f"experiment=table3/{name}_deep_irt", "data.window=200")
        fit(config, 1)
        spent.clear()
        whole, model = sum(fit(config, 20)), config["model"]
        work = spent["steps"] * model["d"] * (11.5 * model["N"] + 3 * model["features"])
        shares = [spent[label] / whole for label in labels]
        row(name, *(f"{x:.0%}" for x in (*shares, 1 - sum(shares), work / spent[labels[0]] / peak)))


if __name__ == "__main__":
    main()
