"""`deepirt auto` from start to finish: python benchmarks/auto.py [FOLDER_OF_TIMED_LOGS]"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import deepirt
from common import command, header, row

AUTO = [sys.executable, "-m", "deepirt", "auto"]


def main() -> None:
    logs = {"assist2009": "assist2009"}
    for folder in sys.argv[1:]:
        logs |= {path.name.split(".")[0]: path for path in sorted(Path(folder).glob("*.csv.gz"))}
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch, "class.csv")
        deepirt.dataset(students=25, items=30).to_csv(small, index=False)
        command(*AUTO, small, "-o", scratch)  # compiles the kernels, which later runs reuse
        header("data", "seconds", "peak MB", "chosen", "test AUC", "the items' mean rates")
        for name, log in logs.items():
            seconds, peak = command(*AUTO, log, "-o", scratch)
            board = pd.read_csv(Path(scratch, "leaderboard.csv"))
            chosen = board.iloc[0]
            baseline = board.iloc[-1]
            aucs = [f"{100 * each['test_auc']:.1f}" for each in (chosen, baseline)]
            row(name, seconds, peak, chosen["model"], *aucs)


if __name__ == "__main__":
    main()
