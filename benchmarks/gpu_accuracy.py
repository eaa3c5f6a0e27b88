"""Deep-IRT's test AUC when trained on a GPU and on a CPU: python benchmarks/gpu_accuracy.py

Table 3's settings, five seeds each. A seed gives both devices the same first weights and batches.
"""

import numpy as np
from joblib import Parallel, delayed

import deepirt
from common import PAPER_SETS, header, row


def auc(data: str, trainer: str, seed: int) -> float:
    settings = {"experiment": f"table3/{data}_deep_irt", "trainer": trainer, "seed": seed}
    settings |= {"threads": 1, "trainer.enable_progress_bar": False}
    return deepirt.fit(None, "deep_irt", settings).metrics["test"]["auc"]


def main() -> None:
    found = []
    for trainer, jobs in ("cpu", -1), ("gpu", 1):
        work = (delayed(auc)(data, trainer, seed) for data in PAPER_SETS for seed in range(5))
        found.append(np.reshape(Parallel(jobs)(work), (len(PAPER_SETS), -1)))
    header(
        "test AUC",
        "CPU's mean",
        "GPU's mean",
        "difference",
        "a GPU run's widest, from the CPU's mean",
    )
    for data, cpu, gpu in zip(PAPER_SETS, *found, strict=True):
        figures = cpu.mean(), gpu.mean(), gpu.mean() - cpu.mean(), abs(gpu - cpu.mean()).max()
        row(data, *(f"{x:.4f}" for x in figures))


if __name__ == "__main__":
    main()
