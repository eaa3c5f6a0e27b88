"""Random logs, written in each format and read back."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import deepirt
from deepirt.data.readers import read_log


def example_log(seed, most_skills=3):
    """Few items, so that repeated attempts are common. An item always has the same skills."""
    rng = np.random.default_rng(seed)
    skills = [
        tuple(sorted(map(str, 2 + rng.choice(12, rng.integers(1, most_skills + 1), replace=False))))
        for _ in range(6)
    ]
    student = np.repeat(np.arange(100, 107), rng.integers(1, 25, 7))
    item = rng.integers(6, size=len(student))
    columns = {"student": student.astype(str), "item": item.astype(str)}
    columns |= {"skills": [skills[q] for q in item], "correct": rng.integers(2, size=len(item))}
    return pd.DataFrame(columns).assign(order=np.arange(len(item)) * 7 + 95)


def by_skill(log):
    return log.explode("skills").rename(columns={"skills": "skill"})


def joined(log, separator):
    return log["skills"].map(separator.join)


def lines(log, *parts):
    text = [
        (part(n, name, own) if callable(part) else ",".join(map(str, own[part]))) + "\n"
        for n, (name, own) in enumerate(log.groupby("student"))
        for part in parts
    ]
    Path("log.txt").write_text("".join(text))
    return "log.txt"


def table(frame, separator=",", **options):
    frame.to_csv("log.csv", sep=separator, index=False, **options)
    return "log.csv"


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def plain_by_order(log):
    return table(shuffled(by_skill(log)))


def plain_by_time(log):
    time = pd.Timestamp("2024-01-20") + pd.to_timedelta(log.pop("order"), "min")
    return table(shuffled(by_skill(log.assign(timestamp=time))))


def plain_adjacent(log):
    return table(by_skill(log).drop(columns="order"))


def parquet(log):
    shuffled(log.assign(skills=log["skills"].map(list))).to_parquet("log.parquet")
    return "log.parquet"


def workbook(log):
    by_skill(log).astype({"student": int}).to_excel("log.xlsx", startrow=2)
    return "log.xlsx"


def json_lines(log):
    Path("log.jsonl").write_text("\n".join(map(json.dumps, shuffled(log).to_dict("records"))))
    return "log.jsonl"


def packed(log):
    by_skill(log).to_csv("log.csv.gz")
    return "log.csv.gz"


def zipped(log):
    log.to_csv("log.zip")  # skills as Python prints a tuple
    return "log.zip"


def frame(log):
    return shuffled(log)


def akt(log):
    return lines(by_skill(log), lambda n, name, _: f"{n},{name}", "item", "skill", "correct")


def pykt(log):
    first = lambda _, name, own: f"{name},{len(own)}"  # noqa: E731
    log = log.assign(skill=joined(log, "_"))
    return lines(log, first, "item", "skill", "correct", "order", lambda *_: "NA")


def pykt_sequences(log):
    long, rows = by_skill(log), []
    long["repeat"], long["mask"] = long["order"].duplicated().astype(int), 1
    names = {"item": "questions", "skill": "concepts", "correct": "responses"}
    names |= {"mask": "selectmasks", "repeat": "is_repeat"}
    for student, own in long.groupby("student"):
        for at in range(0, len(own), 10):
            cells = {n: [*own[c][at : at + 10], *[-1] * 10][:10] for c, n in names.items()}
            rows.append(
                {"fold": 0, "uid": student} | {n: ",".join(map(str, c)) for n, c in cells.items()}
            )
    return table(pd.DataFrame(rows))


def assistments(log):
    names = {"student": "user_id", "item": "problem_id", "order": "order_id", "skill": "skill_id"}
    long = by_skill(log).astype({"skill": float}).rename(columns=names).assign(answer_text="½ café")
    return table(pd.concat([long, long[::3]]).sort_values("skill_id"), encoding="latin-1")


def assistments_collapsed(log):
    names = {"student": "user_id", "item": "problem_id", "order": "order_id"}
    return table(
        shuffled(log.assign(skill_id=joined(log, "_")).drop(columns="skills").rename(columns=names))
    )


def assistments2017(log):
    names = {"student": "studentId", "item": "problemId", "order": "startTime"}
    return table(shuffled(by_skill(log).rename(columns=names)))


def hmm_scalable(log):
    log = log.assign(result=2 - log["correct"], skills=joined(log, "~"))
    return table(log[["result", "student", "item", "skills"]], "\t", header=False)


def gervet(log):
    matrix = np.zeros((6, 14))
    for item, skills in zip(log["item"], log["skills"], strict=True):
        matrix[int(item), list(map(int, skills))] = 1
    sparse.save_npz("q_mat.npz", sparse.csr_matrix(matrix))
    columns = {"user_id": log["student"], "item_id": log["item"], "timestamp": 0}
    return table(pd.DataFrame(columns | {"correct": log["correct"], "skill_id": 99}), "\t")


def questions(log, separator):
    found = log.assign(question_id=log["item"], correct_answer="b", tags=joined(log, separator))
    found[["question_id", "correct_answer", "tags"]].drop_duplicates().to_csv(
        "questions.csv", index=False
    )


def riiid(log):
    questions(log, " ")
    names = {
        "student": "user_id",
        "item": "content_id",
        "order": "timestamp",
        "correct": "answered_correctly",
    }
    rows = (
        log.drop(columns="skills")
        .rename(columns=names)
        .assign(content_type_id=0, task_container_id=1)
    )
    return table(
        shuffled(pd.concat([rows, rows[::4].assign(content_type_id=1, answered_correctly=-1)]))
    )


def ednet(log):
    questions(log, ";")
    Path("KT1").mkdir()
    for student, own in log.groupby("student"):
        columns = {"timestamp": own["order"], "solving_id": 1, "question_id": own["item"]}
        columns |= {"user_answer": np.where(own["correct"], "b", "c"), "elapsed_time": 1000}
        pd.DataFrame(columns).to_csv(f"KT1/u{student}.csv", index=False)
    return "KT1"


def core(log):
    found = log[["student", "item", "skills", "correct"]].astype(object).fillna("")
    return found.sort_values("student", kind="stable").to_numpy().tolist()


WRITERS = {
    "table": [
        plain_by_order,
        plain_by_time,
        plain_adjacent,
        parquet,
        workbook,
        json_lines,
        packed,
        zipped,
        frame,
    ],
    "akt": [akt],
    "pykt": [pykt],
    "pykt-sequences": [pykt_sequences],
    "assistments2009": [assistments, assistments_collapsed],
    "assistments2017": [assistments2017],
    "hmm-scalable": [hmm_scalable],
    "gervet": [gervet],
    "riiid": [riiid],
    "ednet": [ednet],
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "write"), [(n, w) for n, found in WRITERS.items() for w in found])
@pytest.mark.parametrize("seed", range(4))
def test_round_trip(name, write, seed):
    log = example_log(seed)
    found = read_log(write(log.copy()))
    report, read = found.reports[0], found.frame()
    assert report.format == name
    assert core(read.assign(student=read["student"].str.removeprefix("u"))) == core(log)
    assert report.rows == len(found) + sum(report.dropped.values()) + sum(report.merged.values())
    pd.testing.assert_frame_equal(deepirt.read(read), read)


@pytest.mark.parametrize("first", ["length", "index,student", "id"])
@pytest.mark.parametrize("end", ["\n", ",\r\n"])
def test_three_lines(first, end):
    log = example_log(0).assign(skills=lambda log: [()] * len(log))
    head = lambda n, name, own: {"length": str(len(own)), "id": name}.get(first, f"{n},{name}")  # noqa: E731
    path = Path(lines(log, head, "item", "correct"))
    path.write_bytes(path.read_bytes().replace(b"\n", end.encode()))
    if first == "length":
        log["student"] = (log["student"].astype(int) - 99).astype(str)
    assert core(deepirt.read(path)) == core(log)


def test_assistments_2015_drops_and_counts_partial_credit():
    Path("a.csv").write_text(
        "user_id,log_id,sequence_id,correct\n1,10,7,1\n1,9,7,0.0\n1,11,8,0.25\n"
    )
    log = read_log("a.csv")
    assert core(log.frame()) == [["1", "", ("7",), 0], ["1", "", ("7",), 1]]
    assert log.reports[0].dropped == {"partial credit": 1}


STEPS = """Row|Anon Student Id|Problem Name|Step Name|First Transaction Time|First Attempt|KC (Fine)
1|a|P1|x|{}|correct|Find Y, any form~~Add
2|a|P1|y|{}|hint|
3|a|P2|x|{}|incorrect|Add
""".replace("|", "\t")


def test_datashop_orders_by_time_unless_it_is_ruined():
    expected = [
        ["a", "P1 / x", ("Add", "Find Y, any form"), 1],
        ["a", "P1 / y", (), 0],
        ["a", "P2 / x", ("Add",), 0],
    ]
    Path("a.csv").write_text(STEPS.format(*(f"2006-10-26 09:{m}:00.0" for m in (30, 20, 10))))
    assert core(deepirt.read("a.csv")) == expected[::-1]
    Path("a.csv").write_text(STEPS.format("30:00.0", "20:00.0", "10:00.0"))
    assert core(deepirt.read("a.csv")) == expected


def test_several_kc_models_need_a_choice():
    steps = pd.DataFrame({"Anon Student Id": ["a"], "Problem Name": "P", "Step Name": "x"})
    steps = steps.assign(**{"Correct First Attempt": 1, "KC (Fine)": "f", "KC (Coarse)": "c"})
    with pytest.raises(deepirt.DeepIRTError, match=r"KC \(Coarse\).*data.columns.skill"):
        deepirt.read(steps)
    assert deepirt.read(steps, columns={"skill": "KC (Coarse)"})["skills"][0] == ("c",)


@pytest.mark.parametrize("text", ["item,skill\nq1,a\nq1,b\nq2,b\n", "item;a;b\nq1;1;1\nq2;0;1\n"])
def test_q_matrix_and_item_table(text):
    Path("q.csv").write_text(text)
    Path("items.csv").write_text("item,difficulty\nq1,hard\nq2,1.5\n")
    answers = pd.DataFrame({"student": "s", "item": ["q1", "q2", "q3"], "correct": 1})
    log = read_log(answers, q_matrix="q.csv", item_table="items.csv")
    assert log.frame()["skills"].tolist() == [("a", "b"), ("b",), ()]
    assert log.publisher_difficulty == {"q1": 3, "q2": 1.5}
    with pytest.raises(deepirt.DeepIRTError, match="none of the log's items"):
        read_log(answers.assign(item="other"), q_matrix="q.csv")


def test_rows_without_items_merge_only_where_the_clock_tells_answers_apart():
    log = example_log(0).drop(columns="item").rename(columns={"order": "time"})
    assert deepirt.read(by_skill(log))["skills"].tolist() == log["skills"].tolist()
    daily = example_log(0, most_skills=1).drop(columns="item").rename(columns={"order": "time"})
    assert len(deepirt.read(by_skill(daily.assign(time=daily["time"] // 100)))) == len(daily)


TRANSACTIONS = """Anon Student Id|Time|Problem Name|Problem View|Step Name|Attempt At Step|Outcome|\
KC (A)|KC Category (A)|KC (A)|KC (B)|KC (Unique-step)
a|2023-05-01 10:00:00|P|1|x|1|HINT|add|c|carry|b|1
a|2023-05-01 10:00:05|P|1|x|2|CORRECT|add|c|carry|b|1
a|2023-05-01 10:00:09|P|1||||||||
a|2023-05-01 10:02:00|P|2|x|1|CORRECT|add|c|carry|b|1
a|2023-05-01 10:03:00|P|2|y|1|INCORRECT|add|c||b|2
""".replace("|", "\t")


def test_following_the_advice_on_transactions_gives_first_attempts_with_all_their_skills():
    Path("tx.txt").write_text(TRANSACTIONS)
    with pytest.raises(deepirt.DeepIRTError, match=r"'KC \(A\)', 'KC \(B\)' could.*skill=KC_A\."):
        deepirt.read("tx.txt")
    frame = pd.read_csv("tx.txt", sep="\t")
    for source in "tx.txt", frame, frame.drop(columns="Attempt At Step"):
        assert core(deepirt.read(source, columns={"skill": "KC_A"})) == [
            ["a", "P / x", ("add", "carry"), 0],
            ["a", "P / x", ("add", "carry"), 1],
            ["a", "P / y", ("add",), 0],
        ]


def test_minus_one_is_no_response_only_beside_zero():
    rows = pd.DataFrame({"student": "a", "item": [1, 2, 3], "correct": [1, -1, 0]})
    for options in {}, {"pass_mark": 1}, {"right": [1]}:
        assert deepirt.read(rows, **options)["item"].tolist() == ["1", "3"]
    with pytest.raises(deepirt.DeepIRTError, match=r"If -1 means wrong, set data\.right=\[1\]"):
        deepirt.read(rows[:2])
    assert deepirt.read(rows[:2], right=[1])["correct"].tolist() == [1, 0]
