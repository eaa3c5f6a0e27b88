"""A teacher's tasks on the page, in Chromium and Firefox, on a desktop and a phone."""

from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

import browsers
import deepirt
import planted
from support import ROOT, quick, run

pytestmark = pytest.mark.slow

ODD = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)> &amp;",
    "a+b=c&d#e %20",
    "分数 كسور",
]
LONG = [f"Solving linear equations in one variable with rational numbers, part {n}" for n in "ABC"]
SKILLS = [*LONG, *ODD[:2]]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    log = planted.clean(students=120, items=20, seed=0).log
    log["skill"] = log["skill"].map({f"skill {n}": name for n, name in enumerate(SKILLS)})
    log.loc[log["item"] == "q0", "correct"] ^= 1
    log = log[(log["student"] != "s5") | (log["skill"] != LONG[0])]
    log.loc[log["student"].isin(["s0", "s1"]), "correct"] = 0  # a tie for the last place
    log = log.replace(
        {
            "student": {f"s{n}": name for n, name in enumerate(ODD)},
            "item": {"q0": ODD[1]},
            "group": {"A": ODD[1]},
        }
    )
    tracer = quick(log, "irt", data__columns__group="group")
    report = deepirt.report(tracer, log)
    report.page = report.save(tmp_path_factory.mktemp("report"))
    return report


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request):
    with request.param() as started:
        yield started


@pytest.fixture(scope="module", params=[1200, 390])
def width(request):
    return request.param


@pytest.fixture
def page(browser, report, width):
    """Opened once for each browser and width, which is most of a test's time."""
    if browser.url != report.page.as_uri() or browser.run("() => innerWidth") != width:
        browser.open(report.page, width)
    yield browser
    assert not browser.texts("img")  # names with markup stayed text
    assert not browser.faults


def column(page, table, place=1):
    return page.texts(f"#{table} tbody td:nth-child({place})")


def test_the_summary_matches_the_tables_and_calls_a_tie_a_tie(page, report):
    students = report.tables["students"]
    assert page.texts("#below-average") == [str((students["ability_high"].round(2) < 0).sum())]
    last = page.texts("#weakest-students li")[0]
    assert "tied" in last
    assert set(page.texts("#weakest-students li:first-child a")) >= set(ODD[:2])
    named = page.texts("#weakest-students a")
    assert named[:5] == column(page, "students-table")[:5]

    assert page.texts("#weakest-skills a") == column(page, "skills-table")
    lowest = report.tables["knowledge"].groupby("skill")["p_correct"].mean().min()
    assert page.texts("#weakest-skills li")[0].endswith(f"{lowest:.0%}")
    assert column(page, "skills-table", 3)[0] == f"{lowest:.0%}"
    assert page.texts("#suspect-items a")[0] == column(page, "items-table")[0] == ODD[1]
    assert column(page, "items-table", 7)[0].startswith("likely wrong key")


def test_any_student_is_found_by_search_or_link(page, report):
    knowledge = report.tables["knowledge"].sort_values("p_correct")
    page.fill("#student-search", "s119")
    assert page.texts("#student-name") == ["s119"]
    own = knowledge[knowledge["student"] == "s119"]
    assert column(page, "student-table", 2) == [f"{chance:.0%}" for chance in own["p_correct"]]
    assert column(page, "student-table")[0] == own["skill"].iloc[0]
    student = report.tracer.student(report.log.only(["s119"]))
    assert column(page, "student-next", 3) == student.recommend()["reason"].tolist()

    for name in ODD[1:3]:
        page.run("(hash) => { location.hash = hash; }", f"student={quote(name)}")
        page.wait_for("#student-name", name)
        marks = "".join(page.texts("#trajectory .steps"))
        right = knowledge[knowledge["student"] == name]["right"].sum()
        assert (marks.count("●"), marks.count("○")) == (2 * right, 2 * (20 - right))  # two panels
    assert set(page.texts("#trajectory .strip > span")) == set(SKILLS)


def test_a_cell_gives_its_value_to_a_tap_and_to_the_keyboard(page, report):
    page.fill("#student-search", "s77")
    traced = report.tables["trajectories"].query("student == 's77'")
    first, second = (own for _, own in list(traced.groupby("skill", sort=False))[:2])
    page.click("#trajectory .steps span:nth-child(20)")
    assert page.texts("#readout")[0].endswith(f"{first['p_correct'].iloc[19]:.0%}")
    page.press("Tab")
    page.press("ArrowLeft")
    said = page.run("() => document.activeElement.dataset.says")
    assert said.startswith(f"{second['skill'].iloc[0]}, after answer 19")
    assert said.endswith(f"{second['p_correct'].iloc[18]:.0%}")
    assert page.texts("#readout") == [said]


def test_the_class_sorts_filters_and_tells_no_evidence_apart(page, report):
    page.choose("#class-skill", LONG[0])
    page.choose("#class-group", "C")
    page.click("#class-table th.cell")
    students = report.tables["students"]
    in_group = students["student"][students["group"] == "C"]
    knowledge = report.tables["knowledge"]
    own = knowledge[knowledge["student"].isin(in_group) & (knowledge["skill"] == LONG[0])]
    expected = [str(round(100 * chance)) for chance in sorted(own["p_correct"])]
    page.wait_for("#class-table th.dt-ordering-asc")
    assert column(page, "class-table", 2) == expected[:25]
    assert page.texts("#class-table tfoot .name") == ["Group C", "Everyone"]

    page.choose("#class-table .dt-length select", "100")
    assert column(page, "class-table")[-1] == "s5 C"
    page.click("#class-table .none")
    assert "no evidence" in page.texts("#readout")[0]


def test_a_skill_filters_its_items_and_tables_search(page, report):
    page.click("#skills-table a", LONG[2])
    page.wait_for("#items-table .dt-info", "1 to 4 of 4")
    assert sorted(column(page, "items-table")) == ["q12", "q17", "q2", "q7"]
    assert page.texts("#curve-title") == [f"Learning curve: {LONG[2]}"]
    page.choose("#items-skill", "All skills")
    page.fill("#items-table input", "onerror=alert(1)> &amp; wrong")
    page.wait_for("#items-table .dt-info", "1 to 1 of 1")
    assert column(page, "items-table") == [ODD[1]]
    page.fill("#items-table input", "")
    page.wait_for("#items-table .dt-info", "of 20")


def test_the_pairs_plot_follows_the_chosen_skills(page, report):
    page.run("() => document.getElementById('difficulty').scrollIntoView()")
    page.wait_for("#pairs canvas")
    sources = report.tables["difficulty"]
    assert f"r = {sources['PFA'].corr(sources['model']):.2f}" in page.texts("#pairs figcaption")
    page.choose("#pairs-skill", *LONG[:2])
    assert page.texts("#counted") == ["8 dots"]


def test_nothing_is_cut_off_or_needs_a_sideways_scroll(page):
    beyond = """() => [...document.querySelectorAll("html, td, th, select, canvas, .strip > span")]
        .filter((node) => node.getBoundingClientRect().right > innerWidth + 1
            || (node.tagName !== "SELECT" && node.scrollWidth > node.clientWidth + 1))
        .map((node) => node.outerHTML.slice(0, 200))"""
    assert page.run(beyond) == []


def test_the_print_has_every_row_with_its_numbers(browser):
    browsers.program("pdftotext")
    analysis = deepirt.analyze(ROOT / "tests/data/cases/27_forms_quiz.csv")
    browser.open(analysis.save("out"), 1200)
    Path("out.pdf").write_bytes(browser.pdf())
    assert not browser.faults
    lines = [line.split() for line in run("pdftotext", "-layout", "out.pdf", "-").splitlines()]
    for row in analysis.students.itertuples():
        assert [row.student, "30", f"{row.share_right:.0%}"] in [line[:3] for line in lines]
        grid = [line[1:] for line in lines if line[:1] == [row.student] and len(line) == 16]
        assert np.ravel(grid).tolist().count("100") == round(30 * row.share_right)
    for row in analysis.items.itertuples():
        assert [row.item, "25", f"{row.share_right:.0%}"] in [line[:3] for line in lines]


def test_a_page_follows_dark_mode_but_prints_on_white(browser):
    log = pd.DataFrame({"student": ["only"], "skill": "sums", "correct": 1})
    browser.open(deepirt.analyze(log).save("out"), 390)
    background = "() => getComputedStyle(document.body).backgroundColor"
    assert browser.run(background) == "rgb(20, 24, 29)"
    if isinstance(browser, browsers.Chromium):  # Firefox cannot show its print on the screen
        browser.page.emulate_media(media="print")
        assert browser.run(background) == "rgb(255, 255, 255)"
        browser.page.emulate_media(media="null")
    assert not browser.faults
