"""A tutor's calls: their speed, and how well they do on real logs and on simulated students.

python benchmarks/tutor.py [speed] [online] [intervals] [decisions]

`speed` needs ASSIST2009, and `online` needs DEEPIRT_DATA with the logs in timed/.
"""

import os
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import deepirt
from common import header, row, seconds

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tutoring

QUIET = {"trainer.enable_progress_bar": False, "logger": "csv"}
TIMED = ["ednet_small", "dbe_kt22"]
WORLDS = tutoring.WORLDS | {"one skill": tutoring.ONE_SKILL}


def speed():
    tracer = deepirt.fit(None, "practice_irt", QUIET | {"data": "assist2009"})
    log = tracer.read(None)
    frame = log.frame()
    bank = tracer.items()["item"].to_numpy(object)
    items = bank[:10_000].tolist()
    student = min(tracer.students(log).values(), key=lambda each: abs(each.answers - 100))
    header(f"10,000 items, after {student.answers} answers", "the same list, ms", "a new list, ms")
    calls = {"predict_many": student.predict_many}
    for goal in "practice", "test":
        calls[f"recommend, {goal}"] = partial(student.recommend, goal=goal)
    rng = np.random.default_rng(0)
    for name, call in calls.items():
        same = seconds(partial(call, items=items), 301)
        lists = [rng.choice(bank, len(items), replace=False).tolist() for _ in range(31)]
        new = np.median([seconds(partial(call, items=own), 1) for own in lists])
        row(name, 1e3 * same, 1e3 * new)

    header(f"{len(log.students):,} students", "predict, s", "students, s", "ratio", "observe, s")
    for name, source in ("a DataFrame", frame), ("a log in memory", log):
        predict = seconds(partial(tracer.predict, source), 5)
        rebuild = seconds(partial(tracer.students, source), 5)
        copy = deepirt.ensemble([tracer])
        row(
            f"from {name}",
            predict,
            rebuild,
            rebuild / predict,
            seconds(partial(copy.observe, source)),
        )


def online():
    header("split by time, AUC × 100", "test", "test_online", "with coin flips for results")
    for name in TIMED:
        log = pd.read_csv(Path(os.environ["DEEPIRT_DATA"], f"timed/{name}.csv.gz"))
        flips = log.assign(correct=np.random.default_rng(0).integers(2, size=len(log)))
        real = deepirt.fit(log, None, QUIET | {"data.split": "time"}).metrics
        chance = deepirt.fit(flips, None, QUIET | {"data.split": "time"}).metrics
        found = real["test"], real["test_online"], chance["test_online"]
        row(name, *(f"{100 * scores['auc']:.2f}" for scores in found))


@cache
def training_log(world):
    return tutoring.simulate(WORLDS[world], 1000).log


@cache
def trained(world, model="practice_irt"):
    return deepirt.fit(training_log(world), model, QUIET | {"data.test_fraction": 0})


def intervals():
    header("1,000 new students", "model", "covered, %", "called mastered", "falsely, %")
    for name, world in tutoring.WORLDS.items():
        students = tutoring.simulate(world, 1000, first_seed=10_000)
        for model in "practice_irt", "elo", "bkt":
            covered, calls, false = tutoring.judge_intervals(trained(name, model), students)
            row(name, model, 100 * covered, calls, 100 * false)


def decisions():
    header("error of p_correct, 600 students", "20 at random", "30 at random", "20 by test")
    for name in "wide, with guessing", "one skill":
        error = partial(tutoring.placement_error, trained(name), WORLDS[name], 600)
        row(name, error(20, adaptive=False), error(30, adaptive=False), error(20, adaptive=True))
    header("answers to mastery, 100 students", "at random", "by practice")
    for name in "learning", "forgetting":
        answers = partial(tutoring.answers_to_mastery, trained(name), WORLDS[name], 100)
        row(name, answers(adaptive=False), answers(adaptive=True))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, online, intervals, decisions)}
    for name in sys.argv[1:] or parts:
        parts[name]()
