"""Reports and ensembles replace only what we wrote."""

from pathlib import Path

import pytest

import deepirt
from support import quick

COMMANDS = {
    "explain": ["explain", "pfa"],
    "compare": ["compare", "pfa", "irt"],
    "study": ["study", "log.csv"],
    "ensemble": ["ensemble", "pfa", "irt"],
}


@pytest.fixture(autouse=True)
def runs(scratch_directory, answers):
    answers.to_csv("log.csv")
    quick("log.csv", "pfa", "pfa")
    quick("log.csv", "irt", "irt")
    Path("out").mkdir()


def listing():
    return {path.name for path in Path("out").iterdir() if not path.name.startswith(".")}


@pytest.mark.slow
@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("explain", "items.csv"),
        ("compare", "scores.csv"),
        ("study", "students.csv"),
        ("ensemble", "predictions.parquet"),
    ],
)
def test_a_users_file_or_link_is_named_and_nothing_changes(command, name, link, refused):
    theirs = Path("out", name)
    if link:
        theirs.symlink_to("../mine")
    theirs.write_text("mine")
    assert f"already has a {name}" in refused(*COMMANDS[command], "-o", "out")
    assert listing() == {name}
    assert theirs.read_text() == "mine"
    assert theirs.is_symlink() == link


@pytest.mark.slow
def test_a_second_report_leaves_nothing_of_the_first(cli):
    Path("out/notes.txt").write_text("mine")
    cli("explain", "pfa", "-o", "out", "--figures", "svg")
    with_figures = listing()
    deepirt.report("pfa").save("out")
    assert listing() == {name for name in with_figures if not name.endswith(".svg")} != with_figures

    cli("compare", "pfa", "irt", "-o", "out")
    assert "differences.csv" in listing()
    cli("compare", "pfa", "-o", "out")
    names = "scores", "settings", "breakdown"
    tables = {f"{name}.{kind}" for name in names for kind in ("csv", "md", "tex")}
    assert listing() == {"notes.txt", "report.html", *tables}


def test_a_table_of_ours_that_a_run_now_reads_is_kept(cli, refused):
    cli("explain", "irt", "-o", "out")
    quick("log.csv", "irt", "rated", data__item_table="out/items.csv")
    before = Path("out/items.csv").read_bytes()
    assert "items.csv" in refused("explain", "rated", "-o", "out")
    assert Path("out/items.csv").read_bytes() == before
