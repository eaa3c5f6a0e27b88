"""Do the sampled BKT models converge by default? python benchmarks/convergence.py [SET:MODEL ...]

Without arguments it fits all four on eight catalog sets, which takes hours. Each fit has one
thread and goes to --folder. The same command resumes them, even in the middle of a fit. --report
only prints the fits that are finished.
"""

import argparse
import json
import time
from pathlib import Path

import deepirt
from common import PAPER_SETS, header, row

SETS = [*PAPER_SETS, "assist2009", "gervet_assist09", "gervet_statics"]
MODELS = ["bkt_hbm", "ibkt_hbm", "ibkt_w", "ibkt_w2g"]


def fit(data: str, model: str, folder: Path) -> None:
    overrides = {
        "data": data,
        "refit_epochs": 1,  # one fit, on all training students
        "logger": "csv",
        "threads": 1,
        "trainer.enable_progress_bar": False,
    }
    start = time.process_time()
    metrics = deepirt.fit(None, model, overrides, folder / data / model).metrics
    seconds = time.process_time() - start
    print(f"{data} {model}: {metrics['draws']} draws, {seconds:.0f} s of CPU", flush=True)


def report(folder: Path) -> None:
    header("data", "model", "converged", "draws", "R-hat", "least ESS", "test AUC", "seconds")
    outcomes = []
    for data in SETS:
        for model in MODELS:
            path = folder / data / model / "metrics.json"
            if not path.exists():
                continue
            found = json.loads(path.read_bytes())
            outcomes.append(found["converged"])
            checks = found["draws"], f"{found['rhat']:.3f}", found["ess"]
            auc = f"{100 * found['test']['auc']:.2f}"
            row(data, model, found["converged"], *checks, auc, found["fit_seconds"])
    print(f"\n{sum(outcomes)} of {len(outcomes)} finished fits converged.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fits", nargs="*", metavar="SET:MODEL")
    parser.add_argument("--folder", type=Path, default=Path("outputs/convergence"))
    parser.add_argument("--report", action="store_true")
    args = parser.parse_args()
    every_fit = [f"{data}:{model}" for model in MODELS for data in SETS]
    if not args.report:
        for name in args.fits or every_fit:
            data, _, model = name.partition(":")
            fit(data, model, args.folder)
    report(args.folder)


if __name__ == "__main__":
    main()
