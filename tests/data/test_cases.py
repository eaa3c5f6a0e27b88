"""Small made-up files in `cases/`, each of which imitates a real export."""

from pathlib import Path

import pandas as pd
import pytest

import deepirt
from deepirt.data import summary
from deepirt.data.readers import read_log

CASES = Path(__file__).with_name("cases")

# Each student's results, and the numbers of items and skills.
EXPECTED = {
    "01_repeated_order_id.csv": (["01", "10"], 2, 1),
    "02_junyi_time_done.csv": (["001", "01"], 1, 0),
    "04_datashop_transactions.txt": (["01", "1"], 2, 3),
    "05_skill_rows_numbered.csv": (["10", "0"], 2, 3),
    "06_pykt_train_valid.csv": (["101", "01"], 3, 3),
    "07_lists_per_student.jsonl": (["101", "011"], 3, 0),
    "08_pykt_question_sequences.csv": (["011", "10"], 3, 3),
    "09_matrix_with_ids.csv": (["101", "01", "111"], 3, 0),
    "10_matrix_no_ids.csv": (["101", "001", "111"], 3, 0),
    "11_matrix_no_header.csv": (["1011", "0010", "1110"], 4, 0),
    "12_four_lines_length.txt": (["101", "01"], 3, 2),
    "13_pyirt.jsonlines": (["101", "01"], 3, 0),
    "14_edudata_sequences.json": (["101", "01"], 2, 0),
    "15_assistments2012.csv": (["01", "1"], 3, 2),
    "16_no_response_minus_one.csv": (["10", "1"], 0, 1),
    "18_xapi.json": (["10"], 2, 0),
    "19_records.json": (["10"], 2, 0),
    "20_datashop_steps_kc_models.txt": (["10"], 2, 2),
    "21_moodle_grades.csv": (["10", "1"], 2, 0),
    "24_pykt_window_multi_skill.csv": (["0110"], 4, 4),
    "25_no_break_space.csv": (["101"], 3, 0),
    "26_duration_unreadable.csv": (["10"], 2, 0),
}
SAID = {
    "01": "merged 3 (a copy",
    "02": "ordered by column 'time_done'",
    "09": "not used 'Total Score'",
    "15": "dropped 1 (partial credit)",
    "16": "dropped 1 (no response",
    "20": "Skills are from 'KC (Default)'",
    "21": "dropped 2 (in a row of totals or averages) dropped 1 (no result)",
    "25": "look alike",
    "26": "1 unreadable value in column 'duration'",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_case(name):
    log = read_log(CASES / name)
    frame = log.frame()
    results = frame["correct"].astype(str).groupby(frame["student"], sort=False).agg("".join)
    counts = summary.counts(log)
    assert (results.tolist(), counts["items"], counts["skills"]) == EXPECTED[name]
    report = log.reports[0]
    assert report.rows == len(log) + sum(report.dropped.values()) + sum(report.merged.values())
    assert SAID.get(name[:2], "ordered by") in " ".join(summary.describe(log).split())
    pd.testing.assert_frame_equal(deepirt.read(frame), frame)


def test_two_quiz_exports_of_the_same_answers_agree():
    forms = read_log(CASES / "27_forms_quiz.csv")
    canvas = read_log(CASES / "28_canvas_quiz.csv")
    assert (len(forms), len(forms.students), forms.correct.sum()) == (750, 25, 470)
    assert len(forms.questions) == len(canvas.questions) == 30
    assert forms.correct.tolist() == canvas.correct.tolist()
    assert forms.frame()["time"][0] == pd.Timestamp("2026-10-05 08:10")  # 9:10 at GMT+1


def test_skill_rows_without_items_or_times_need_the_setting():
    path = CASES / "23_coin_flips_skill_rows.csv"
    with pytest.raises(deepirt.DeepIRTError, match=r"data\.repeats=merge"):
        read_log(path)
    merged = deepirt.read(path, repeats="merge")
    assert len(merged) == 720
    assert set(merged["skills"]) == {("a0", "b0"), ("a1", "b1"), ("a2", "b2")}
