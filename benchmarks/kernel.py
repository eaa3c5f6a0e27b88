"""The kernels against this machine's arithmetic peak: python benchmarks/kernel.py

The peak is a loop of independent multiply-adds in registers, on every thread. Work is counted in
float32 operations that each take one lane of a multiply-add unit, without padding: 10 for each
cell of memory and step (3 forward, 1 to recompute, 6 backward), and 3 for each weight of a product.
The last column is the share of the epoch that this work would take at the peak. The rest is all
that any tuning could save.
"""

import time
from collections import Counter
from typing import Any

import numpy as np
import torch

from common import header, row, seconds
from deepirt.fast.fused_step import FusedStep
from deepirt.kernels import kernel
from deepirt.ops import memory_step
from deepirt.ops.adam.optimizer import Adam
from deepirt.ops.memory_step import dkvmn
from deepirt.ops.runtime.launch import parallel
from deepirt.ops.runtime.simd import LANES, splat, total
from epoch import fit, settings, table3

ROUNDS = 20_000_000


@parallel
def spin(thread: int, threads: int, out: np.ndarray) -> None:
    """Ten independent chains of multiply-adds."""
    x = splat(out[thread])
    left = (splat(1), splat(2), splat(3), splat(4), splat(5))
    right = (splat(6), splat(7), splat(8), splat(9), splat(10))
    for _ in range(ROUNDS):
        left = multiply_add(left, x)
        right = multiply_add(right, x)
    summed = splat(0)
    for chain in left + right:
        summed += chain
    out[thread] = total(summed) * 0 + 0.5  # uses every chain, so that none is optimized away


@kernel
def multiply_add(chains: Any, x: Any) -> Any:
    a, b, c, d, e = chains
    return a * x + x, b * x + x, c * x + x, d * x + x, e * x + x


def main() -> None:
    FusedStep.prove = lambda *_: None  # its steps are no part of an epoch
    threads = torch.get_num_threads()
    spent = Counter[str]()
    peak = threads * ROUNDS * 10 * LANES / seconds(lambda: spin(threads, np.full(threads, 0.5)))
    print(f"Peak: {peak / 1e9:.0f} billion multiply-adds a second on {threads} threads")

    def timed(owner: Any, name: str, label: str) -> None:
        function = getattr(owner, name)

        def wrapper(*args: Any) -> None:
            start = time.perf_counter()
            function(*args)
            spent[label] += time.perf_counter() - start
            if name == "follow_students":
                spent["steps"] += len(args[1].question)
                spent["questions"] += len(args[2].values)
                spent["answers"] += len(args[3].values)

        setattr(owner, name, wrapper)

    timed(memory_step, "follow_students", "scan and head")
    timed(dkvmn, "make_tables", "tables")
    timed(dkvmn, "tables_back", "tables")
    timed(Adam, "descend", "optimizer")
    labels = "scan and head", "tables", "optimizer"
    header(
        "share of the epoch", *labels, "batching and Python", "scan and head ÷ peak", "all ÷ peak"
    )
    for name, overrides in table3("deep_irt").items():
        fit(tuple(overrides), 1)
        spent.clear()
        whole = sum(fit(tuple(overrides), 20))
        model = settings(*overrides)["model"]
        d = model["d"]
        scan = spent["steps"] * d * (10 * model["N"] + 3 * model["features"])
        tables = 3 * d * spent["questions"] * (model["N"] + 1 + model["features"])
        tables += 3 * d * spent["answers"] * 2 * d
        shares = [spent[label] / whole for label in labels]
        shares.append(1 - sum(shares))
        shares.append(scan / spent["scan and head"] / peak)
        shares.append((scan + tables) / whole / peak)
        row(name, *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main()
