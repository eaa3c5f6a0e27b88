"""Whether Practice IRT's figures can be believed: python benchmarks/practice_checks.py TIMED

TIMED is a folder with cloze.csv.gz; docs/practice.md names its source.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import deepirt
from common import header, row
from deepirt.data import forgetting, source
from deepirt.data.simulate import simulate, true_difficulties
from deepirt.training.settings import Settings

QUIET = {"trainer.enable_progress_bar": False, "logger": "csv"}


def calibration(path: Path, part: str = "test") -> None:
    tracer = deepirt.fit(path, "practice_irt", QUIET | {"score_test": part == "test"})
    log = tracer.read(None)
    held_out = getattr(source.split(log, Settings.parse(tracer.config).data), part)
    answers = tracer.predict(log.frame(held_out.answers()))
    answers["time"] = pd.to_datetime(log.extras["time"][held_out.answers()], unit="s")
    answers["skill"] = answers["skills"].str[0]
    by_item = answers.groupby(["student", "item"])
    by_skill = answers.groupby(["student", "skill"])
    is_soon = by_item["time"].diff() < pd.Timedelta(minutes=2)
    groups = {
        "a student's first answer": answers.groupby("student").cumcount() == 0,
        "the first sight of an item": by_item.cumcount() == 0,
        "a retry within two minutes of a miss": is_soon & (by_item["correct"].shift() == 0),
        "a skill last seen over a day ago": by_skill["time"].diff() > pd.Timedelta(days=1),
    }
    header(f"cloze, {part} students", "answers", "right, %", "predicted, %")
    for name, chosen in groups.items():
        shares = 100 * answers.loc[chosen, ["correct", "p_correct"]].mean()
        row(name, int(chosen.sum()), *(f"{share:.1f}" for share in shares))


def forgetting_curve() -> None:
    student = deepirt.fit(forgetting.simulate().frame(), "practice_irt", QUIET).student()
    now = forgetting.START
    for n in range(24):
        now += 30
        student.update(item=f"q{n + 1}", correct=n % 3 > 0, time=now)
    unmet = [f"q{n}" for n in range(25, 41)]
    days = [0, 1, 7, 30, 60]
    header("simulated students who forget: days away", *map(str, days))
    chances = [student.predict_many(unmet, time=now + n * forgetting.DAY).mean() for n in days]
    row("mean prediction", *(f"{chance:.2f}" for chance in chances))


def recovery(seed: int, settings: dict[str, object], **sizes: object) -> list[float]:
    """r with the truth, of the model's difficulties and of its students' share of wrong answers."""
    log = simulate(skills=1, guess=0, spread=1, seed=seed, **sizes).frame()
    items = deepirt.fit(log, "practice_irt", QUIET | settings).items().set_index("item")
    names = [f"q{n + 1}" for n in range(len(items))]
    truth = pd.Series(true_difficulties(len(items), 1, seed), names)
    return [items["difficulty"].corr(truth), -items["share_right"].corr(truth)]


def difficulties() -> None:
    header("r with the true difficulties", "practice_irt", "percent correct")
    everyone = {"data.test_fraction": 0, "refit": True}
    found = {
        "2,000 students, items in a fixed order": [recovery(0, {})],
        "2,000 students, items in random order": [recovery(0, {}, answers=50)],
        "ten classes of 25 × 30, refitted on all 25": [
            recovery(seed, everyone, students=25, items=30) for seed in range(10)
        ],
        "the same classes, on the default split's 14": [
            recovery(seed, {}, students=25, items=30) for seed in range(10)
        ],
    }
    for name, pairs in found.items():
        row(name, *(f"{r:.3f}" for r in np.mean(pairs, 0)))


if __name__ == "__main__":
    calibration(Path(sys.argv[1]) / "cloze.csv.gz")
    forgetting_curve()
    difficulties()
