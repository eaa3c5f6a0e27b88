"""`deepirt analyze` and the teacher's page: what is found, what is flagged falsely, and speed.

python benchmarks/analysis.py [faults] [clean] [agreement] [speed] [pages]

Needs the dev extra, Chromium, and DEEPIRT_DATA with timed/dbe_kt22.csv.gz.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

import deepirt
from common import command, header, row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import planted

GROUP = {"group": "group"}
PLANTINGS = 20


def real_log():
    return deepirt.read(Path(os.environ["DEEPIRT_DATA"], "timed/dbe_kt22.csv.gz"))


def faults() -> None:
    log = real_log()
    found: Counter[str] = Counter()
    for seed in range(PLANTINGS):
        faulty, where = planted.plant(log, seed)
        analysis = deepirt.analyze(faulty, columns=GROUP)
        for kind, name in where.items():
            table = analysis.students if kind == planted.STUDENT_FAULT else analysis.items
            found[kind] += kind in planted.kinds(table["flags"][table.iloc[:, 0] == name].item())
    header("planted in dbe_kt22", f"flagged, of {PLANTINGS}")
    for kind, count in found.items():
        row(kind, count)


def clean() -> None:
    header("clean logs: students × items", "items flagged", "students flagged")
    for students, items, logs in (30, 30, 40), (200, 40, 20), (1000, 60, 10):
        shares = []
        for seed in range(logs):
            log = planted.clean(students, items, seed, skill_sd=0.5 * (seed % 2)).log
            analysis = deepirt.analyze(log, columns=GROUP)
            shares.append(
                [t["flags"].astype(bool).mean() for t in (analysis.items, analysis.students)]
            )
        row(f"{logs} of {students:,} × {items}", *map("{:.2%}".format, np.mean(shares, 0)))


def agreement() -> None:
    import girth

    header("r with girth's twopl_mml", "difficulty", "discrimination")
    logs = {"simulated, 1,000 × 60": planted.clean(1000, 60, 0).log, "dbe_kt22": real_log()}
    for name, log in logs.items():
        ours = deepirt.analyze(log).items.set_index("item")
        first = log.drop_duplicates(["student", "item"])
        matrix = first.pivot(index="item", columns="student", values="correct").loc[ours.index]
        theirs = girth.twopl_mml(matrix.fillna(girth.INVALID_RESPONSE).to_numpy(int))
        figures = ["difficulty", "discrimination"]
        row(name, *(f"{np.corrcoef(ours[x], theirs[x.capitalize()])[0, 1]:.3f}" for x in figures))


def speed() -> None:
    header("deepirt analyze", "seconds", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        million = Path(folder, "million.csv")
        deepirt.dataset(students=10_000, items=500, skills=50, answers=100).to_csv(
            million, index=False
        )
        for name, source in ("assist2009", "assist2009"), ("a million answers", million):
            row(name, *command(sys.executable, "-m", "deepirt", "analyze", source, "-o", folder))


def pages() -> None:
    header("2,000 students × 2,000 items", "MB", "usable after, s", "the page's own CPU, s")
    log = deepirt.dataset(students=2000, items=2000, skills=100, answers=200)
    untagged = deepirt.dataset(students=2000, items=2000).drop(columns="skills")
    makers = {
        "analyze: 200 answers each, 100 skills": lambda: deepirt.analyze(log),
        "analyze: every answer, no skills": lambda: deepirt.analyze(untagged),
        "explain: 200 answers each, 100 skills": lambda: deepirt.report(
            deepirt.fit(log, "irt"), log
        ),
    }
    for name, make in makers.items():
        with tempfile.TemporaryDirectory() as folder:
            page = make().save(folder)
            row(name, page.stat().st_size / 1e6, *opening_seconds(page))


def opening_seconds(path: Path) -> tuple[float, float]:
    """In Chromium, until every table is drawn: by the clock, and on the page's main thread."""
    from playwright.sync_api import sync_playwright

    waits = []
    work = []
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        for _ in range(3):
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.goto(path.as_uri())
            waits.append(
                int(page.wait_for_selector("body[data-ready]").get_attribute("data-ready"))
            )
            metrics = session.send("Performance.getMetrics")["metrics"]
            work.append(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))
            assert "of 2,000" in page.inner_text("#students-table .dt-info")
            assert "of 2,000" in page.inner_text("#items-table .dt-info")
            page.close()
    return median(waits) / 1000, median(work)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (faults, clean, agreement, speed, pages)}
    for name in sys.argv[1:] or parts:
        parts[name]()
