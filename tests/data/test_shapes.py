"""Response matrices, lists per student and JSON, written from a random log and read back."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.data.readers import read_log, sources

ITEMS = [f"Q{n}" for n in range(1, 7)]


def quiz(seed):
    """1, 0 or NaN for each student and item. Everyone answers the first item."""
    rng = np.random.default_rng(seed)
    marks = rng.choice([1, 0, np.nan], (12, len(ITEMS)), p=[0.5, 0.35, 0.15])
    marks[:, 0] = rng.integers(2, size=12)
    return pd.DataFrame(marks, [f"s{n}" for n in range(12)], ITEMS)


def long(marks):
    rows = marks.stack().dropna().astype(int).rename("correct")
    return rows.rename_axis(["student", "item"]).reset_index()


def csv(frame, **options):
    frame.to_csv("log.csv", **options)
    return "log.csv"


def as_json(value, lines=False):
    text = "\n".join(map(json.dumps, value)) if lines else json.dumps(value, indent=1)
    Path("log.json").write_text(text)
    return "log.json"


def with_summaries(marks):
    marks = marks.assign(Female=np.arange(12) % 2, Age=11, Total=marks.sum(axis=1))
    return csv(pd.concat([marks, marks.mean().to_frame("Average").T]), index_label="Name")


def workbook(marks):
    marks.to_excel("log.xlsx", startrow=2, index_label="Pupil")
    return "log.xlsx"


def moodle(marks):
    points = (2.5 * marks).map(lambda x: "-" if np.isnan(x) else f"{x:.2f}".replace(".", ","))
    points.columns = [f"{item} /2,50" for item in ITEMS]
    about = {"Last name": "Sum", "First name": "Al", "Email address": marks.index}
    about |= {"Started": "3 May 2023  10:00 AM", "Grade/15,00": "7,50"}
    rows = pd.concat([pd.DataFrame(about, marks.index), points], axis=1)
    average = pd.DataFrame([["Overall average", "", "", "", *["1,25"] * 7]], columns=rows.columns)
    return csv(pd.concat([rows, average]), index=False)


def forms(marks):
    columns = {"Timestamp": "2024/03/04 9:10:00 AM EST", "Total score": "3.00 / 12"}
    columns |= {"Name": marks.index, "Name [Score]": "-- / 0", "Name [Feedback]": ""}
    for item in ITEMS:
        columns[item] = np.where(marks[item].isna(), "", "a, b\nor c")
        columns[f"{item} [Score]"] = [f"{2 * (x == 1)}.00 / 2" for x in marks[item]]
        columns[f"{item} [Feedback]"] = ""
    return csv(pd.DataFrame(columns), index=False)


def canvas_quiz(marks):
    header = ["name", "id", "submitted"]
    columns = ["Al Doe", marks.index, "2024-03-04 09:00:00 UTC"]
    for n, item in enumerate(ITEMS):
        header += [f"{n}: Which is\n{item}?", "2.0"]
        columns += [np.where(marks[item].isna(), "", "A"), 2 * marks[item].to_numpy()]
    rows = pd.DataFrame(dict(enumerate([*columns, 1, 0, 1])))
    return csv(rows, index=False, header=[*header, "n correct", "n incorrect", "score"])


def canvas_gradebook(marks):
    rows = (5 * marks).assign(**{"Current Score": 61.5}).reset_index(names="ID")
    most = pd.DataFrame([["", *[5] * 6, "(read only)"]], columns=rows.columns)
    rows = pd.concat([most, rows])
    rows.insert(0, "Student", ["    Points Possible", *["Doe, Al"] * 12])
    return csv(rows, index=False)


def lists(marks):
    return long(marks).groupby("student", sort=False).agg(list).reset_index()


def joined_lists(separator):
    def write(marks):
        cells = lists(marks).set_index("student").map(lambda x: separator.join(map(str, x)))
        return csv(cells.rename(columns={"item": "question_ids", "correct": "responses"}))

    return write


def parquet_lists(marks):
    lists(marks).to_parquet("log.parquet")
    return "log.parquet"


def by_item(marks):
    return {name: dict(zip(q, y, strict=True)) for name, q, y in lists(marks).to_numpy()}


def nested(marks):
    return [
        {"user": {"id": name}, "events": [{"item": q, "correct": y} for q, y in own.items()]}
        for name, own in by_item(marks).items()
    ]


def statements(marks):
    """Newest first, as a record store returns them."""
    found = []
    for n, (student, item, correct) in enumerate(long(marks).to_numpy()):
        statement = {"id": str(n), "actor": {"account": {"homePage": "h", "name": student}}}
        statement |= {"verb": {"id": "http://adlnet.gov/expapi/verbs/answered"}}
        statement |= {"object": {"id": item}, "timestamp": f"2024-03-04T09:00:00.{n:03}Z"}
        result = {"success": bool(correct)} if n % 2 else {"score": {"raw": 2 * correct, "max": 2}}
        found.append(statement | {"result": result | {"duration": "PT1M2.5S"}})
    mistake = found[0] | {"id": "mistake", "object": {"id": "other"}}
    void = found[0] | {"id": "v", "verb": {"id": "http://adlnet.gov/expapi/verbs/voided"}}
    return [*found, found[3], mistake, void | {"object": {"id": "mistake"}}][::-1]


def pandas_json(orient):
    def write(marks):
        long(marks).to_json("log.json", orient=orient)
        return "log.json"

    return write


NAMED = {
    "matrix": csv,
    "matrix as a frame": lambda marks: marks,
    "matrix with totals and facts": with_summaries,
    "matrix of words": lambda marks: csv(marks.replace({1: "correct", 0: "incorrect"})),
    "matrix in a workbook": workbook,
    "moodle": moodle,
    "google forms": forms,
    "canvas gradebook": canvas_gradebook,
    "lists with commas": joined_lists(","),
    "lists with spaces": joined_lists(" "),
    "lists as printed": lambda marks: csv(lists(marks)),
    "lists in a frame": lists,
    "lists in parquet": parquet_lists,
    "lists in json lines": lambda marks: as_json(lists(marks).to_dict("records"), lines=True),
    "py-irt": lambda marks: as_json(
        [{"subject_id": name, "responses": own} for name, own in by_item(marks).items()], lines=True
    ),
    "json by student": lambda marks: as_json(by_item(marks)),
    "json with nested answers": lambda marks: as_json(nested(marks)),
    "json lines with nested answers": lambda marks: as_json(nested(marks), lines=True),
    "json in a wrapper": lambda marks: as_json({"n": 1, "data": long(marks).to_dict("records")}),
    "json records": pandas_json("records"),
    "json columns": pandas_json("columns"),
    "json split": pandas_json("split"),
    "xapi": lambda marks: as_json({"statements": statements(marks), "more": ""}),
    "xapi lines": lambda marks: as_json(statements(marks), lines=True),
}


def answers(log):
    return log.sort_values("student", kind="stable")[["student", "item", "correct"]].values.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", NAMED)
def test_round_trip(name, seed):
    marks = quiz(seed)
    found = read_log(NAMED[name](marks))
    assert answers(found.frame()) == answers(long(marks))
    report = found.reports[0]
    assert report.rows == len(found) + sum(report.dropped.values()) + sum(report.merged.values())


def pairs(marks):
    return [list(map(list, own.items())) for own in by_item(marks).values()]


RENAMED = {
    "no ids": lambda marks: csv(marks, index=False),
    "no header": lambda marks: csv(marks, header=False),
    "neither": lambda marks: csv(marks, index=False, header=False, sep="\t"),
    "numbers for ids": lambda marks: csv(marks.set_axis(range(101, 113)), header=False),
    "a counted index": lambda marks: csv(marks.reset_index(drop=True)),
    "an array": lambda marks: pd.DataFrame(marks.to_numpy()),
    "canvas quiz": canvas_quiz,
    "pairs": lambda marks: as_json(pairs(marks)),
    "pairs in lines": lambda marks: as_json(pairs(marks), lines=True),
}


@pytest.mark.parametrize("name", RENAMED)
def test_results_where_students_or_items_have_other_names(name):
    marks = quiz(0)
    found = read_log(RENAMED[name](marks))
    assert found.correct.tolist() == long(marks)["correct"].tolist()
    assert np.diff(found.offsets).tolist() == marks.count(axis=1).tolist()
    assert len(found.questions) == len(ITEMS)


def read(text, **options):
    Path("log.txt").write_text(text)
    return deepirt.read("log.txt", **options)


def test_partial_credit_needs_a_share_of_the_points():
    text = "Email,Q. 1 /2.00,Q. 2 /4.00\na,1.00,4.00\nb,-0.50,Requires grading\n"
    with pytest.raises(deepirt.DeepIRTError, match=r"line 2, item 'Q\. 1'.*partial.*pass_mark=1"):
        read(text)
    assert read(text, pass_mark=1)["correct"].tolist() == [0, 1, 0]
    assert read(text, pass_mark=0.5)["correct"].tolist() == [1, 1, 0]
    with pytest.raises(deepirt.DeepIRTError, match="a share of them"):
        read(text, pass_mark=2)


def test_moodle_in_another_language():
    rows = ["Nachname;E-Mail-Adresse;Bewertung/10,00;F 1 /5,00;F 2 /5,00", "A;a@x;5,00;5,00;0,00"]
    found = read("\n".join([*rows, "Gesamtdurchschnitt;;5,00;2,50;2,50"]))
    assert answers(found) == [["a@x", "F 1", 1], ["a@x", "F 2", 0]]


def test_a_forms_responses_are_not_taken_for_its_results():
    with pytest.raises(deepirt.DeepIRTError, match="not each question's points"):
        read("Timestamp,Score,Is it 1?,Is it 2?\n2024-03-14,1 / 2,True,False\n")


def test_an_odd_cell_does_not_quietly_remove_its_item():
    with pytest.raises(deepirt.DeepIRTError, match=r"line 3, item 'Q2': '11'"):
        read("id,Q1,Q2,Q3\na,1,0,1\nb,0,11,1\n")
    scores = "id,Q1,Q2\na,7,2\nb,3,9\n"
    with pytest.raises(deepirt.DeepIRTError, match=r"data\.pass_mark"):
        read(scores)
    assert read(scores, pass_mark=5)["correct"].tolist() == [1, 0, 0, 1]


def test_attempts_at_a_quiz_are_ordered_and_its_items_are_not_reversed():
    text = "id,submitted,Q1,Q2\na,2024-03-20,1,1\na,2024-03-13,0,1\nb,2024-03-12,0,0\n"
    assert answers(read(text))[:4] == [
        ["a", "Q1", 0],
        ["a", "Q2", 1],
        ["a", "Q1", 1],
        ["a", "Q2", 1],
    ]


@pytest.mark.parametrize("header", ["student,prob,ok,hinted", "who,prob,ok,hinted"])
def test_answers_under_unknown_headers_are_not_taken_for_a_matrix(header):
    rows = "".join(f"s{n // 4},p{n % 4},{n % 2},{n % 3 % 2}\n" for n in range(12))
    with pytest.raises(deepirt.DeepIRTError, match="has no column for the"):
        read(f"{header}\n{rows}")


def test_lists_of_scores_or_words_take_the_settings_for_results():
    scores = 'user,items,scores\na,"1,2,3","0.2,0.9,1"\n'
    with pytest.raises(deepirt.DeepIRTError, match=r"answer 1.*data\.pass_mark"):
        read(scores)
    assert read(scores, pass_mark=0.5)["correct"].tolist() == [0, 1, 1]
    words = 'user,items,results\na,"1,2,3","pass,fail,pass"\n'
    assert read(words, right=["pass"])["correct"].tolist() == [1, 0, 1]


def test_lists_of_unequal_length_are_named():
    with pytest.raises(deepirt.DeepIRTError, match="line 3, column 'items': 2 values, but 3"):
        read('user,items,results\na,"1,2","0,1"\nb,"1,2","0,1,1"\n')


def test_an_answer_in_a_list_may_have_a_list_of_skills():
    record = {"user": "a", "items": [1, 2], "skills": [["x", "y"], ["y"]], "correct": [1, 0]}
    for source in as_json([record, record | {"user": "b"}], True), csv(pd.DataFrame([record])):
        assert deepirt.read(source)["skills"][:2].tolist() == [("x", "y"), ("y",)]


def test_json_keeps_ids_as_they_are():
    ids = ["2024-01-01", "2024-01-02"]
    for students in ids, [2**63 + 1, 2**63 + 2], [7, "007"]:
        records = [{"user": student, "item": 1, "correct": True} for student in students]
        found = deepirt.read(as_json(records, lines=True))
        assert found["student"].tolist() == list(map(str, students))


def windows(student, size, selected):
    """Rows as pyKT cuts them: each place after the first window ends a window of its own."""
    places = len(student["responses"])
    for stop in range(size, places + 1):
        row = {name: cells[stop - size : stop] for name, cells in student.items()}
        row["selectmasks"] = selected if stop == size else [-1] * (size - 1) + [1]
        yield {name: ",".join(map(str, cells)) for name, cells in row.items()}


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("size", [2, 3, 7])
def test_pykt_windows_give_each_answer_once(size, numbered):
    student = {
        "questions": [1, 1, 2, 2, 2, 2, 3],
        "concepts": [4, 5, 4, 6, 4, 6, 5],
        "responses": [0, 0, 1, 1, 1, 1, 0],
        "is_repeat": [0, 1, 0, 1, 0, 1, 0],
    }
    if numbered:  # a question file, which never selects the first answer
        student["qidxs"] = [8, 8, 9, 9, 10, 10, 11]
    selected = [-1 if numbered and at < 2 else 1 for at in range(size)]
    found = deepirt.read(pd.DataFrame(windows(student, size, selected)).assign(uid=7, fold=-1))
    assert found["skills"].tolist() == [("4", "5"), ("4", "6"), ("4", "6"), ("5",)]
    assert found["correct"].tolist() == [0, 1, 1, 0]
    assert found["fold"].tolist() == ["-1"] * 4


@pytest.mark.parametrize("name", ["matrix", "lists with commas", "py-irt", "json records", "xapi"])
def test_the_limit_counts_answers(name, monkeypatch):
    source = NAMED[name](quiz(0))
    monkeypatch.setattr(sources, "MAX_ROWS", 40)
    with pytest.raises(deepirt.DeepIRTError, match="past the limit"):
        read_log(source)
