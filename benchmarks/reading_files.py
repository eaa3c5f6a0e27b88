"""Random answers, written in each format that `reading.py` times."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

LENGTH = 250  # answers a student
ITEMS = 13_000
PLAIN = {name: name for name in ("student", "item", "skill", "correct")}

Writer: TypeAlias = Callable[[Path, int], None]


def answers(rows: int, interleaved: bool = False) -> dict[str, np.ndarray]:
    """Every column that some format needs."""
    rng = np.random.default_rng(0)
    step = np.arange(rows)
    item = rng.integers(ITEMS, size=rows)
    time = 1_600_000_000 + step
    return {
        "student": rng.integers(rows // LENGTH, size=rows) if interleaved else step // LENGTH,
        "item": item,
        "skill": item % 190,
        "step": item % 7,
        "correct": rng.integers(2, size=rows),
        "time": time,
        "date": time.astype("datetime64[s]"),
        "zero": np.zeros(rows, int),
        "one": np.ones(rows, int),
    }


def write(path: Path, columns: dict[str, Any], separator: str = ",", named: bool = True) -> None:
    with path.open("wb") as file:
        if named:
            file.write((separator.join(columns) + "\n").encode())
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
        csv.write_csv(pa.table(columns), file, options)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w") as file:
        file.writelines(line + "\n" for line in lines)


def table(headers: dict[str, str], separator: str = ",") -> Writer:
    """`headers` gives the column of `answers` under each header. Students are interleaved."""

    def writer(path: Path, rows: int) -> None:
        found = answers(rows, interleaved=True)
        write(path, {header: found[name] for header, name in headers.items()}, separator)

    return writer


def by_student(path: Path, rows: int) -> None:
    found = answers(rows)
    columns = {}
    for name in "student", "item", "skill":
        columns[name] = pc.binary_join_element_wise(name, pa.array(found[name]).cast("string"), "-")
    write(path, columns | {"correct": found["correct"], "timestamp": found["time"]})


def typed(rows: int) -> pa.Table:
    found = answers(rows, interleaved=True)
    return pa.table({name: found[name] for name in (*PLAIN, "time")})


def parquet(path: Path, rows: int) -> None:
    pq.write_table(typed(rows), path)


def json_records(lines: bool) -> Writer:
    def writer(path: Path, rows: int) -> None:
        typed(rows).to_pandas().to_json(path, orient="records", lines=lines)

    return writer


def texts_by_student(rows: int) -> dict[str, list[str]]:
    """Each student's values of a column, joined by commas; and their possible first lines."""
    offsets = np.arange(0, rows + 1, LENGTH, dtype=np.int32)
    found = answers(rows)
    texts = {}
    for name in "item", "skill", "correct", "time", "one":
        lists = pa.ListArray.from_arrays(offsets, pa.array(found[name]).cast("string"))
        texts[name] = pc.binary_join(lists, ",").to_pylist()
    students = range(rows // LENGTH)
    texts["student"] = [str(n) for n in students]
    texts["length"] = [str(LENGTH) for _ in students]
    texts["index,student"] = [f"{n},{n}" for n in students]
    texts["student,length"] = [f"{n},{LENGTH}" for n in students]
    texts["NA"] = ["NA" for _ in students]
    return texts


def lines_a_student(*names: str) -> Writer:
    def writer(path: Path, rows: int) -> None:
        texts = texts_by_student(rows)
        students = zip(*(texts[name] for name in names), strict=True)
        write_lines(path, (line for lines in students for line in lines))

    return writer


def list_cells(headers: dict[str, str]) -> Writer:
    def writer(path: Path, rows: int) -> None:
        texts = texts_by_student(rows)
        csv.write_csv(pa.table({header: texts[name] for header, name in headers.items()}), path)

    return writer


def json_by_student(record: Callable[[int, list[int], list[int]], Any]) -> Writer:
    """`record` makes a line of a student's number, items and results."""

    def writer(path: Path, rows: int) -> None:
        found = answers(rows)
        items = found["item"].reshape(-1, LENGTH).tolist()
        results = found["correct"].reshape(-1, LENGTH).tolist()
        records = map(record, range(len(items)), items, results)
        write_lines(path, map(json.dumps, records))

    return writer


def xapi(path: Path, rows: int) -> None:
    def statement(student: int, item: int, correct: int, date: str) -> str:
        parts = {
            "actor": {"mbox": f"mailto:{student}@example.org"},
            "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
            "object": {"id": f"https://example.org/{item}"},
            "result": {"success": bool(correct)},
            "timestamp": f"{date}Z",
        }
        return json.dumps(parts)

    found = answers(rows, interleaved=True)
    found["date"] = found["date"].astype(str)
    columns = [found[name].tolist() for name in ("student", "item", "correct", "date")]
    write_lines(path, map(statement, *columns))


def matrix(header: str, points: int) -> Writer:
    def writer(path: Path, rows: int) -> None:
        marks = points * answers(rows)["correct"].reshape(LENGTH, -1)
        columns = {header.format(n): column for n, column in enumerate(marks)}
        write(path, {"id": np.arange(rows // LENGTH)} | columns)

    return writer


def hmm_scalable(path: Path, rows: int) -> None:
    found = answers(rows)
    columns = {name: found[name] for name in ("student", "item", "skill")}
    write(path, {"result": 2 - found["correct"]} | columns, "\t", named=False)


def assistments2009(path: Path, rows: int) -> None:
    """Grouped by skill, and one answer in six has two."""
    found = pd.DataFrame(answers(rows * 6 // 7, interleaved=True))
    second_skills = found[found["item"] % 6 == 0].assign(skill=200)
    found = pd.concat([found, second_skills]).sort_values("skill", kind="stable")
    headers = {"user_id": "student", "problem_id": "item", "skill_id": "skill"}
    headers |= {"correct": "correct", "order_id": "time"}
    write(path, {header: found[name].to_numpy() for header, name in headers.items()})


def exported_twice(path: Path, rows: int) -> None:
    found = answers(rows // 2, interleaved=True)
    write(path, {name: np.tile(found[name], 2) for name in (*PLAIN, "time")})


def ednet(path: Path, rows: int) -> None:
    path.mkdir()
    ids = np.arange(ITEMS)
    questions = {"question_id": ids, "correct_answer": ids % 2, "tags": ids % 190}
    write(path / "questions.csv", questions)
    found = answers(rows)
    headers = {"timestamp": "time", "question_id": "item", "user_answer": "correct"}
    for start in range(0, rows, LENGTH):
        own = {header: found[name][start : start + LENGTH] for header, name in headers.items()}
        write(path / f"u{start}.csv", own)


_ASSISTMENTS = {"user_id": "student", "problem_id": "item", "correct": "correct"}
_DATASHOP = {"Anon Student Id": "student", "Problem Name": "item", "Step Name": "step"}
_PYKT = {"uid": "student", "questions": "item", "concepts": "skill", "responses": "correct"}
FORMATS: dict[str, Writer] = {
    "csv by student": by_student,
    "csv": table(PLAIN | {"timestamp": "time"}),
    "csv with dates": table(PLAIN | {"timestamp": "date"}),
    "csv exported twice": exported_twice,
    "parquet": parquet,
    "json lines": json_records(lines=True),
    "json array": json_records(lines=False),
    "three-line": lines_a_student("length", "item", "correct"),
    "akt": lines_a_student("index,student", "item", "skill", "correct"),
    "pykt": lines_a_student("student,length", "item", "skill", "correct", "time", "NA"),
    "pykt-sequences": list_cells(_PYKT | {"selectmasks": "one"}),
    "lists": list_cells({"student": "student", "items": "item", "results": "correct"}),
    "lists in json": json_by_student(lambda s, q, y: {"student": s, "item": q, "correct": y}),
    "py-irt": json_by_student(
        lambda s, q, y: {"subject_id": s, "responses": dict(zip(q, y, strict=True))}
    ),
    "edudata": json_by_student(lambda s, q, y: list(zip(q, y, strict=True))),
    "xapi": xapi,
    "matrix": matrix("Q{}", 1),
    "gradebook": matrix("Q. {} /2.00", 2),
    "assistments2009": assistments2009,
    "assistments2012": table(
        _ASSISTMENTS | {"problem_log_id": "time", "start_time": "date", "skill_id": "skill"}
    ),
    "assistments2015": table(
        {"user_id": "student", "log_id": "time", "sequence_id": "skill", "correct": "correct"}
    ),
    "assistments2017": table(
        {"studentId": "student", "problemId": "item", "startTime": "time"}
        | {"skill": "skill", "correct": "correct"}
    ),
    "datashop": table(
        _DATASHOP | {"Row": "time", "KC(Default)": "skill", "Correct First Attempt": "correct"},
        "\t",
    ),
    "datashop-transactions": table(
        _DATASHOP
        | {"Time": "date", "Attempt At Step": "one", "Outcome": "correct", "KC (Default)": "skill"},
        "\t",
    ),
    "hmm-scalable": hmm_scalable,
    "gervet": table(
        {"user_id": "student", "item_id": "item", "timestamp": "zero"}
        | {"correct": "correct", "skill_id": "skill"},
        "\t",
    ),
    "riiid": table(
        {"timestamp": "time", "user_id": "student", "content_id": "item"}
        | {"content_type_id": "zero", "task_container_id": "zero", "answered_correctly": "correct"}
    ),
    "ednet": ednet,
}
