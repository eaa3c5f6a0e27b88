"""What orders a log, and what its times mean."""

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.data import summary
from deepirt.data.readers import read_log
from deepirt.data.splits import split

SECONDS = 1_700_000_000 + np.array([30, 10, 20, 50, 40]) * 100_000
ANSWERS = pd.DataFrame(
    {"student": list("aaabb"), "item": list("31221"), "correct": [1, 0, 0, 1, 0]}
)
DATES = pd.to_datetime(SECONDS, unit="s")


@pytest.mark.parametrize(
    "when", [SECONDS, SECONDS * 1000, SECONDS * 1e6, DATES, DATES.strftime("%d %b %Y, %H:%M")]
)
def test_a_time_is_recognised_by_its_values(when):
    decoys = {"answer_id": SECONDS[::-1], "born": DATES[[0, 0, 0, 1, 1]], "points": range(5)}
    ANSWERS.assign(**decoys, when=when).to_csv("log.csv")
    log = read_log("log.csv")
    assert log.frame()["item"].tolist() == list("12312")
    said = " ".join(summary.describe(log).split())
    assert "ordered by column 'when'" in said
    assert sorted(log.reports[0].unused) == sorted(decoys)
    assert "time" not in deepirt.read("log.csv", columns={"time": False})


def test_the_day_an_item_was_added_is_no_time():
    rows = pd.DataFrame({"student": np.arange(40) // 5, "item": np.arange(40) % 5, "correct": 1})
    log = read_log(rows.assign(added=DATES[rows["item"]]))
    assert log.reports[0].ordered_by == "the order in the file"
    assert "Ordered by the order in the file." in summary.brief(log)


def test_clocks_that_disagree_need_a_choice():
    both = ANSWERS.assign(done=DATES, marked=DATES[::-1])
    with pytest.raises(deepirt.DeepIRTError, match=r"'done', 'marked'.*data\.columns\.time"):
        read_log(both)
    assert (
        read_log(both.assign(marked=DATES + pd.Timedelta("1h"))).reports[0].columns["time"]
        == "done"
    )


def test_a_newest_first_export_with_dates_is_turned_round_within_each_day():
    results = [0] * 10 + [1] * 10
    days = ["2024-03-13"] * 4 + ["2024-03-14"] * 16
    rows = pd.DataFrame({"student": "a", "skill": "k", "correct": results, "date": days})
    assert deepirt.read(rows[::-1])["correct"].tolist() == results
    assert deepirt.read(rows)["correct"].tolist() == results


@pytest.mark.parametrize("header", ["time_ms", "Time (ms)", "timestampMs"])
def test_milliseconds_become_seconds(header):
    rows = ANSWERS.assign(**{header: [3000, 0, 1500, 9000, 10], "duration_ms": 2500})
    log = deepirt.read(rows)
    assert log["time"].tolist() == [0, 1.5, 3, 0.01, 9]
    assert log["duration"].eq(2.5).all()
    pd.testing.assert_frame_equal(deepirt.read(log), log)


def test_riiid_has_own_clocks_and_durations_on_the_next_bundle():
    columns = {
        "timestamp": [0, 8000, 8000, 20_000, 31_000, 0],
        "user_id": [1, 1, 1, 1, 1, 2],
        "content_id": range(6),
        "content_type_id": [0, 0, 0, 1, 0, 0],
        "task_container_id": [0, 1, 1, 2, 3, 0],
        "answered_correctly": [1, 0, 1, -1, 0, 1],
        "prior_question_elapsed_time": [None, 5000, 5000, None, 7000, None],
    }
    log = deepirt.read(pd.DataFrame(columns))
    assert log["time"].tolist() == [0, 8, 8, 31, 0]
    np.testing.assert_array_equal(log["duration"], [5, 7, 7, np.nan, np.nan])
    with pytest.raises(deepirt.DeepIRTError, match="each student's own start"):
        split(read_log(log), "time")


def test_own_clocks_are_recognised_but_a_count_of_steps_is_none():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"student": np.arange(400) // 20, "item": rng.integers(50, size=400)})
    rows["correct"] = rng.integers(2, size=400)
    steps = np.arange(400) % 20
    assert not read_log(rows.assign(time=steps)).own_clocks
    assert read_log(rows.assign(time=steps * (1000 + rows["student"]))).own_clocks


def test_folds_and_groups_are_kept_where_they_are_named():
    rows = ANSWERS.assign(part=[0, 0, 0, 1, 1], room=["7A", "7A", "7A", "007", "007"])
    assert list(deepirt.read(rows)) == ["student", "item", "skills", "correct"]
    log = deepirt.read(rows, columns={"fold": "part", "group": "room"})
    assert log["fold"].tolist() == list("00011")
    assert log["group"].tolist() == rows["room"].tolist()
    pd.testing.assert_frame_equal(deepirt.read(log), log)


@pytest.mark.parametrize("spelling", ["9000", "9,000", "9.000", "9 000", "9000.0"])
def test_milliseconds_may_group_their_thousands(spelling):
    ANSWERS.assign(duration_ms=spelling).to_csv("log.csv")
    assert deepirt.read("log.csv")["duration"].eq(9).all()
