"""Files as people save them, and files that are broken."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.data.readers import read_log, sources

HEADER = ["student", "item", "skill", "correct", "timestamp", "duration"]
ROWS = [
    ["Muñoz", "1.10", "a (b+)*", "1", "2024-03-14 10:00:00", "1.5"],
    ["007", "1.1", "fractions", "0", "2024-03-02 09:00:00", "2"],
    ["NA", "1.1", "fractions", "1", "2024-03-04 09:30:00", "3"],
    ["7", "1.10", "a (b+)*", "0", "2024-03-01 08:00:00", "4"],
    ["Muñoz", "1.1", "fractions", "0", "2024-03-03 10:00:00", "5"],
]


def text(header=HEADER, rows=ROWS, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in [header, *rows])


def changed(column, change, separator=","):
    at = HEADER.index(column)
    return text(
        rows=[[*row[:at], change(row[at]), *row[at + 1 :]] for row in ROWS], separator=separator
    )


def dated(spelling):
    return changed("timestamp", lambda value: pd.Timestamp(value).strftime(spelling), ";")


def read(content, **options):
    Path("log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return deepirt.read("log.csv", **options)


def test_ids_are_text_and_times_order_the_answers():
    log = read(text())
    assert log["student"].tolist() == ["Muñoz", "Muñoz", "007", "NA", "7"]
    assert log["item"].tolist() == ["1.1", "1.10", "1.1", "1.1", "1.10"]
    assert log["skills"][1] == ("a (b+)*",)
    assert log["correct"].tolist() == [0, 1, 0, 1, 0]


VARIANTS = {
    "semicolons": text(separator=";"),
    "tabs": text(separator="\t"),
    "spaces after commas": text(separator=", "),
    "quotes": text(*([[f'"{c}"' for c in HEADER], [[f'"{c}"' for c in row] for row in ROWS]])),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text(separator="\t", end="\r\n").encode("utf-16"),
    "windows-1252": text().encode("cp1252"),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "no last line end": text()[:-1],
    "trailing separators": text(end=",\n"),
    "header spelling": text(
        [" Student ID", "ITEM", "Skill_Name ", "Is Correct", "TimeStamp", "Duration"]
    ),
    "index column": text(["", *HEADER], [[str(n), *row] for n, row in enumerate(ROWS)]),
    "empty rows": text(end="\n\n,,,,,\n  \n"),
    "title": "Answers, spring term\n\n" + text(),
    "header again": text(rows=[*ROWS[:2], HEADER, *ROWS[2:]]),
    "decimal comma": changed("duration", lambda value: value.replace(".", ","), ";"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%Y %I:%M:%S %p"),
    "dotted date": dated("%d.%m.%Y %H:%M:%S"),
    "named month": dated("%d %b %Y %H:%M"),
    "zulu": dated("%Y-%m-%dT%H:%M:%SZ"),
    "date and hour apart": text(
        [*HEADER[:4], "date", "time", "duration"], [[*r[:4], *r[4].split(), r[5]] for r in ROWS]
    ),
    **{
        f"results as {right}": changed("correct", {"1": right, "0": wrong}.get, ";")
        for right, wrong in [
            ("1.0", "0.0"),
            ("1,0", "0,0"),
            ("TRUE", "FALSE"),
            ("yes", "No"),
            ("correct", "incorrect"),
        ]
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIANTS)
def test_ordinary_differences_change_nothing(name):
    pd.testing.assert_frame_equal(read(VARIANTS[name]), read(text()))


@pytest.mark.parametrize("seed", range(40))
def test_any_utf8_id_comes_back(seed):
    rng = np.random.default_rng(seed)
    letters = list("aZ9 éñßø€½£°×Ã©数学ученикπ😀")
    ids = [
        f"{n}" + "".join(rng.choice(letters, rng.integers(1, 6))) + "x"
        for n in range(rng.integers(1, 4))
    ]
    assert (
        read(text(["student", "item", "correct"], [[i, "q", "1"] for i in ids]))["student"].tolist()
        == ids
    )


BROKEN = {
    "empty": ("", "log.csv is empty"),
    "header alone": (text(rows=[]), "log.csv holds no answers, only a header"),
    "cut short": (text()[:-26], "log.csv, line 6: 3 values where 6 .* cut short"),
    "cut before the result": (
        "student,item,correct\na,q,1\na,q,",
        "line 3, column 'correct'.*cut short",
    ),
    "unequal lines": (
        text(rows=[ROWS[0], [], [*ROWS[1], "x"], ROWS[2]]),
        "log.csv, line 4: 7 values",
    ),
    "unequal lines, not UTF-8": (
        text(rows=[ROWS[1], [*ROWS[0], "x"]]).encode("cp1252"),
        "line 3: 7 values",
    ),
    "open quote": (text().replace(",2\n", ',"2\n'), "line 3: a quote opens"),
    "unknown result": (
        changed("correct", {"1": "1", "0": "maybe"}.get),
        "line 3, column 'correct': 'maybe'.*data.right",
    ),
    "scores": (changed("correct", {"1": "85", "0": "0"}.get), "line 2.*data.pass_mark"),
    "missing column": (
        text(["who", *HEADER[1:]]),
        "no column for the student.*data.columns.student.*'who'",
    ),
    "two students": (
        text([*HEADER[:5], "user_id"]),
        "'student', 'user_id' could each be the student",
    ),
    "ambiguous dates": (
        changed("timestamp", lambda value: f"0{value[9]}/04/2024"),
        "data.day_first",
    ),
    "missing time": (
        changed("timestamp", lambda v: v * ("09:30" not in v)),
        "line 4, column 'timestamp'.*empty",
    ),
    "three lines, unequal": (
        "2\n1,2\n0,1\n3\n1,2,3\n0,1\n",
        "line 5: 3 values, but 2 results on line 6",
    ),
    "three lines, cut": ("2\n1,2\n0,1\n3\n1,2,3\n", "line 5: this student has 2 of 3 lines"),
    "three lines, wrong length": ("2\n1,2\n0,1\n1\n4\n1\n3\n1,2\n0,1\n", "line 7: it announces 3"),
    "cut gzip": (gzip.compress(text().encode())[:-20], "Cannot read log.csv"),
    "cut json": (
        '{"student": 1, "item": 2, "correct": 1}\n{"student": 1, "it',
        "line 2: not a whole JSON",
    ),
    "binary": (bytes(range(256)), "no format that can be read"),
    "too small to split": (text(), "log.csv is too small to split.*data.test_fraction"),
    "one result": (
        changed("correct", lambda _: "1"),
        "Every result in log.csv .column 'correct'. is right",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_and_nothing_is_written(name):
    content, message = BROKEN[name]
    content = content.encode() if isinstance(content, str) else content
    Path("log.csv").write_bytes(content)
    with pytest.raises(deepirt.DeepIRTError, match=message):
        deepirt.fit("log.csv", "pfa", run_dir="run")
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("log.csv", content)]


def test_a_cell_may_hold_a_line_break():
    assert read('student,item,correct\na,"two\nlines",1\nb,q,0\n')["item"].tolist() == [
        "two\nlines",
        "q",
    ]


def test_a_long_log_is_read_on_threads_to_the_same_result(monkeypatch):
    expected = read(text())
    monkeypatch.setattr("deepirt.data.threads.WORTH_IT", 0)
    pd.testing.assert_frame_equal(read(text()), expected)


@pytest.mark.parametrize("spelling", ["1,250.5", "1.250,5", "1 250,5", "1'250.5", "1250,5"])
def test_a_duration_may_group_its_thousands(spelling):
    assert read(changed("duration", lambda _: spelling, ";"))["duration"].eq(1250.5).all()


def test_options_settle_doubt():
    clean = read(text())
    pd.testing.assert_frame_equal(read(BROKEN["scores"][0], pass_mark=50), clean)
    pd.testing.assert_frame_equal(read(BROKEN["unknown result"][0], right=[1]), clean)
    pd.testing.assert_frame_equal(
        read(BROKEN["missing column"][0], columns={"student": "who"}), clean
    )
    assert read(BROKEN["ambiguous dates"][0], day_first=True)["time"].dt.month.eq(4).all()
    assert "time" not in read(BROKEN["missing time"][0], columns={"time": False})


def test_no_row_disappears_uncounted(cli):
    rows = "a,q,x,1\na,q,y,1\n,q,x,1\nb,,,0\nb,q,x,\n,,,\nb,q,x,0\n"
    Path("log.csv").write_text("user,question,kc,correct\n" + rows)
    report = read_log("log.csv").reports[0]
    assert report.dropped == {
        "empty row": 1,
        "no student": 1,
        "no item or skill": 1,
        "no result": 1,
    }
    assert report.merged == {"another skill of the same answer": 1}
    shown = " ".join(cli("inspect", "log.csv").split())
    for fact in (
        "format table",
        "skill column 'kc'",
        "rows 7",
        "dropped 1 (no result)",
        "answers 2",
        "50.00%",
    ):
        assert fact in shown


@pytest.mark.parametrize("kind", ["plain", "gzip", "zip", "late gzip", "parquet"])
@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_past_the_limit(kind, limit, monkeypatch):
    monkeypatch.setattr(sources, limit, 50_000)
    content, path = b"student,item,correct\n" + b"s,q,1\n" * 400_000, Path("log")
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("log.csv", content)
    elif kind == "parquet":
        pd.DataFrame({"student": np.arange(60_000), "item": 1, "correct": 1}).to_parquet(path)
    elif kind == "late gzip":  # its start gives no warning
        monkeypatch.setattr(sources, "HEAD", 64)
        path.write_bytes(gzip.compress(content[:2001], 0) + gzip.compress(content[21:]))
    else:
        path.write_bytes(content if kind == "plain" else gzip.compress(content))
    with pytest.raises(deepirt.DeepIRTError, match="past the limit"):
        deepirt.read(path)
