"""Live and batch prediction beside pyKT's Deep-IRT: python benchmarks/inference.py

Both use ASSIST2009 at Table 3's sizes. pyKT keeps no state, so a live prediction reruns the
student's 200 answers. In batch it scores windows of 200, in batches of 32 or 256,
whichever is faster.
"""

from functools import partial

import numpy as np
import torch
from pykt.models.deep_irt import DeepIRT

import deepirt
from common import header, row, seconds
from deepirt.data import catalog
from deepirt.data.parts import Part


def live(tracer: deepirt.Tracer, skills: list[tuple[str, ...]], results: list[bool]) -> None:
    student = tracer.student(fallback=True)
    for own, following, correct in zip(skills, skills[1:], results, strict=False):
        student.update(skills=own, correct=correct)
        student.predict(skills=following)


def live_in_time(tracer: deepirt.Tracer, items: list[str], results: list[int]) -> None:
    student = tracer.student(fallback=True)
    for step in range(len(items) - 1):
        now = 1.7e9 + 40 * step
        student.update(item=items[step], correct=results[step] == 1, time=now, duration=30.0)
        student.predict(item=items[step + 1], time=now + 5)


@torch.inference_mode()
def main() -> None:
    log = catalog.load("assist2009_paper")
    frame, windows, peer = log.frame(), Part.of(log).windows(200), DeepIRT(110, 100, 20).eval()
    skills, results = frame["skills"][:3001].tolist(), frame["correct"].astype(bool).tolist()

    def rerun(students: int) -> float:
        step = np.minimum(windows.start[:students, None] + np.arange(200), len(log) - 1)
        return seconds(
            partial(peer, *(torch.from_numpy(x[step]).long() for x in (log.question, log.correct))),
            7 if students < 99 else 3,
        )

    header("", "pyKT", "deepirt", "ratio")
    with torch.inference_mode(False):
        short = {
            "data": "assist2009_paper",
            "trainer.max_epochs": 1,
            "trainer.enable_progress_bar": False,
        }
        tracer = deepirt.fit(None, "deep_irt", short | {"model.d": 100})
        practice = deepirt.fit(None, "practice_irt", short | {"data": "assist2009"})
        others = {
            name: deepirt.fit(None, name, short) for name in ("monotone_irt", "dkt", "pfa", "ibkt")
        }
    slow, fast = 1e6 * rerun(1), 1e6 * seconds(partial(live, tracer, skills, results)) / 3000
    row("update and predict, µs", slow, fast, slow / fast)
    answers = catalog.load("assist2009").frame()[:3001]
    follow = partial(live_in_time, practice, answers["item"].tolist(), answers["correct"].tolist())
    fast = 1e6 * seconds(follow) / 3000
    row("the same with practice_irt, on items and times, µs", slow, fast, slow / fast)
    slow = min(rerun(size) * len(windows) / size for size in (32, 256))
    for label, source in ("from a DataFrame", frame), ("from a log in memory", log):
        fast = seconds(partial(tracer.predict, source))
        row(f"predict 325,637 answers {label}, s", slow, fast, slow / fast)
    header("update and predict", "µs")
    for name, other in others.items():
        row(name, 1e6 * seconds(partial(live, other, skills, results)) / 3000)


if __name__ == "__main__":
    main()
