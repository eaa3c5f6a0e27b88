"""The rule for replacing files, on its own."""

from pathlib import Path

import pytest

from deepirt import DeepIRTError, outputs


def write_table(path, text, inputs=()):
    with outputs.table(Path(path), inputs) as staged:
        staged.write_text(text)


def write_report(folder, **contents):
    with outputs.report(Path(folder)) as staged:
        for name, text in contents.items():
            (staged / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder).iterdir() if path.is_file()}


def test_our_own_table_is_replaced_until_the_user_edits_it():
    write_table("a.csv", "first")
    write_table("a.csv", "second")
    assert Path("a.csv").read_text() == "second"
    Path("a.csv").write_text("edited")
    with pytest.raises(DeepIRTError, match=r"already has a a\.csv"):
        write_table("a.csv", "third")
    assert Path("a.csv").read_text() == "edited"


def test_an_input_is_never_replaced_even_if_we_wrote_it():
    write_table("a.csv", "first")
    Path("here").symlink_to(".")
    with pytest.raises(DeepIRTError, match="the log itself"):
        write_table("here/a.csv", "second", [Path("a.csv")])
    assert Path("a.csv").read_text() == "first"


@pytest.mark.parametrize("target", ["mine.csv", "missing.csv"])
def test_a_link_is_the_users(target):
    Path("mine.csv").write_text("mine")
    Path("link.csv").symlink_to(target)
    with pytest.raises(DeepIRTError, match="did not write"):
        write_table("link.csv", "ours")
    assert Path("link.csv").is_symlink()
    assert sorted(path.name for path in Path().iterdir()) == ["link.csv", "mine.csv"]


def test_a_report_replaces_the_last_one_whole_and_nothing_else():
    write_report("out", page="1", pairs="1", notes="1")
    Path("out/notes").write_text("edited")
    Path("out/mine").write_text("mine")
    write_table("out/table", "ours")
    write_report("out", page="2")
    expected = {"page": "2", "notes": "edited", "mine": "mine", "table": "ours"}
    assert contents("out") == expected

    for taken in "notes", "mine", "table":
        with pytest.raises(DeepIRTError, match=f"already has a {taken}"):
            write_report("out", page="3", **{taken: "3"})
    with pytest.raises(DeepIRTError, match="already has a page"):
        write_table("out/page", "one part of a report")
    assert contents("out") == expected


def test_a_failed_write_changes_nothing():
    write_report("out", page="1")
    with pytest.raises(DeepIRTError, match="No space"), outputs.report(Path("out")) as staged:
        (staged / "page").write_text("2")
        raise OSError(28, "No space left on device")
    assert contents("out") == {"page": "1"}
