"""Deep-IRT today beside an earlier checkout: python benchmarks/released.py CHECKOUT

Each side runs in processes of its own, in turns. An epoch is the wall time that more of them add to
a whole `deepirt.fit`, so it holds Lightning's share: alone, as in a refit, then with validation,
a checkpoint and offline W&B. Last, the time that today's proofs and contract check add to a job.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from common import PAPER_SETS, header, row, seconds

TURNS = 3
TODAY = Path(__file__).parents[1]


def fit(data: str, epochs: int, recorded: bool) -> Any:
    import deepirt

    settings = {"experiment": f"table3/{data}_deep_irt", "refit": False, "score_test": False}
    settings |= {"data.window": 200, "trainer.enable_progress_bar": False}
    if not recorded:
        return deepirt.fit(None, "deep_irt", settings | {"refit_epochs": epochs})
    settings |= {"trainer.max_epochs": epochs, "patience": epochs}
    with tempfile.TemporaryDirectory() as folder:
        return deepirt.fit(None, "deep_irt", settings, folder)


def epoch_seconds(data: str, recorded: bool) -> float:
    once = fit(data, 2, recorded).history[-1]["seconds"]
    more = max(6, round(1.2 / once))
    short = seconds(partial(fit, data, 2, recorded), 1)
    long = seconds(partial(fit, data, 2 + more, recorded), 1)
    return (long - short) / more


def live_microseconds() -> float:
    tracer = fit("assist2009_paper", 1, False)
    student = tracer.student()
    skills = tracer.skills()["skill"].tolist() * 30

    def answer_all() -> None:
        for skill in skills:
            student.update(skills=skill, correct=True)
            student.predict(skills=skill)

    answer_all()
    return 1e6 * seconds(answer_all, 9) / len(skills)


def measure() -> dict[str, float]:
    found = {}
    for data in PAPER_SETS:
        found[f"{data}, alone"] = 1e3 * epoch_seconds(data, recorded=False)
        found[f"{data}, recorded"] = 1e3 * epoch_seconds(data, recorded=True)
    return found | {"live": live_microseconds()}


def measured_in(checkout: Path) -> dict[str, float]:
    env = os.environ | {"PYTHONPATH": str(checkout / "src")}
    output = subprocess.check_output([sys.executable, __file__, "--measure"], env=env, text=True)
    return json.loads(output.splitlines()[-1])


def side_by_side(checkout: Path) -> None:
    turns = [(measured_in(checkout), measured_in(TODAY)) for _ in range(TURNS)]
    before = {name: median(turn[0][name] for turn in turns) for name in turns[0][0]}
    now = {name: median(turn[1][name] for turn in turns) for name in turns[0][0]}
    for kind in "alone", "recorded":
        header(f"an epoch, {kind}, ms", "earlier", "today", "ratio")
        names = {data: f"{data}, {kind}" for data in PAPER_SETS}
        for data, name in names.items():
            row(data, before[name], now[name], now[name] / before[name])
        row("geometric mean", "", "", geometric_mean(now[x] / before[x] for x in names.values()))
    header("live", "earlier", "today", "ratio")
    row("update and predict, µs", before["live"], now["live"], now["live"] / before["live"])


def proofs() -> None:
    from deepirt.cli import config
    from deepirt.fast.fused_step import FusedStep
    from deepirt.inference import checks
    from deepirt.models.contract import sequences_for
    from deepirt.training import job
    from deepirt.training.settings import Settings

    header("added to a job, s", "the fused step's proof", "the contract check")
    for data in PAPER_SETS:
        settings = Settings.parse(config.compose([f"experiment=table3/{data}_deep_irt"]))
        log, parts, model = job.check(settings)
        prove = partial(FusedStep.prove, model, sequences_for(model, log), parts.train.windows(200))
        row(data, seconds(prove), seconds(partial(checks.check_before_training, model, False)))


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        print(json.dumps(measure()))
    else:
        side_by_side(Path(sys.argv[1]))
        proofs()
