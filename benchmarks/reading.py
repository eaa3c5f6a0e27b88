"""From a file to a log: python benchmarks/reading.py [FORMAT ...]

A 10-million-row CSV beside `pandas.read_csv` alone, then each format at 1 and 10 million rows.
Memory is the process's peak beyond its imports.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from common import apart, header, peak_mb, row

LENGTH = 250  # answers a student


def answers(rows: int, interleaved: bool = False) -> dict[str, np.ndarray]:
    rng, step = np.random.default_rng(0), np.arange(rows)
    item = rng.integers(13_000, size=rows)
    student = rng.integers(rows // LENGTH, size=rows) if interleaved else step // LENGTH
    return {
        "s": student,
        "q": item,
        "k": item % 190,
        "y": rng.integers(2, size=rows),
        "t": 1_600_000_000 + step,
    }


def write(path: Path, columns: dict[str, Any], separator: str = ",", named: bool = True) -> None:
    with path.open("wb") as file:
        file.write((separator.join(columns) + "\n").encode() * named)
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
        csv.write_csv(pa.table(columns), file, options)


def table(names: str, keys: str, separator: str = ",") -> Callable[[Path, int], None]:
    def make(path: Path, rows: int) -> None:
        found = answers(rows, interleaved=True) | {"0": np.zeros(rows, int)}
        found |= {"n": found["q"] % 7, "d": found["t"].astype("datetime64[s]")}
        write(path, dict(zip(names.split(","), map(found.get, keys), strict=True)), separator)

    return make


def lists(rows: int) -> dict[str, list[str]]:
    offsets = np.arange(0, rows + 1, LENGTH, dtype=np.int32)
    joined = {
        key: pc.binary_join(
            pa.ListArray.from_arrays(offsets, pa.array(x).cast("string")), ","
        ).to_pylist()
        for key, x in (answers(rows) | {"1": np.ones(rows, int)}).items()
    }
    ids = range(len(offsets) - 1)
    heads = {
        "L": [str(LENGTH) for _ in ids],
        "I": [f"{n},{n}" for n in ids],
        "U": [f"{n},{LENGTH}" for n in ids],
    }
    return joined | heads | {"N": ["NA" for _ in ids], "u": list(map(str, ids))}


def lines(keys: str) -> Callable[[Path, int], None]:
    def make(path: Path, rows: int) -> None:
        records = zip(*map(lists(rows).get, keys), strict=True)
        path.write_text("".join(line + "\n" for record in records for line in record))

    return make


def sequences(path: Path, rows: int) -> None:
    names = ["uid", "questions", "concepts", "responses", "selectmasks"]
    csv.write_csv(pa.table(list(map(lists(rows).get, "uqky1")), names), path)


def hmm_scalable(path: Path, rows: int) -> None:
    found = answers(rows)
    write(path, {"y": 2 - found["y"], **{key: found[key] for key in "sqk"}}, "\t", named=False)


def by_skill(path: Path, rows: int) -> None:
    """ASSISTments 2009: grouped by skill, and one answer in six has two."""
    found = pd.DataFrame(answers(rows * 6 // 7, interleaved=True))
    found = pd.concat([found, found[found["q"] % 6 == 0].assign(k=200)]).sort_values(
        "k", kind="stable"
    )
    write(
        path,
        dict(
            zip(
                ["user_id", "problem_id", "skill_id", "correct", "order_id"],
                found.to_numpy().T,
                strict=True,
            )
        ),
    )


def by_student(path: Path, rows: int) -> None:
    found = answers(rows)
    ids = {
        name: pc.binary_join_element_wise(name, pa.array(found[key]).cast("string"), "-")
        for name, key in [("student", "s"), ("item", "q"), ("skill", "k")]
    }
    write(path, ids | {"correct": found["y"], "timestamp": found["t"]})


def typed(path: Path, rows: int) -> pa.Table:
    return pa.table(
        list(answers(rows, True).values()), ["student", "item", "skill", "correct", "time"]
    )


def ednet(path: Path, rows: int) -> None:
    path.mkdir()
    found, ids = answers(rows), np.arange(13_000)
    write(
        path / "questions.csv", {"question_id": ids, "correct_answer": ids % 2, "tags": ids % 190}
    )
    for start in range(0, rows, LENGTH):
        own = (found[key][start : start + LENGTH] for key in "tqy")
        write(
            path / f"u{start}.csv",
            dict(zip(["timestamp", "question_id", "user_answer"], own, strict=True)),
        )


FORMATS: dict[str, Callable[[Path, int], Any]] = {
    "csv by student": by_student,
    "csv": table("student,item,skill,correct,timestamp", "sqkyt"),
    "csv with dates": table("student,item,skill,correct,timestamp", "sqkyd"),
    "parquet": lambda path, rows: pq.write_table(typed(path, rows), path),
    "json lines": lambda path, rows: (
        typed(path, rows).to_pandas().to_json(path, orient="records", lines=True)
    ),
    "three-line": lines("Lqy"),
    "akt": lines("Iqky"),
    "pykt": lines("UqkytN"),
    "pykt-sequences": sequences,
    "assistments2009": by_skill,
    "assistments2015": table("user_id,log_id,sequence_id,correct", "stky"),
    "assistments2017": table("studentId,problemId,skill,correct,startTime", "sqkyt"),
    "datashop": table(
        "Row,Anon Student Id,Problem Name,Step Name,KC(Default),Correct First Attempt",
        "tsqnky",
        "\t",
    ),
    "hmm-scalable": hmm_scalable,
    "gervet": table("user_id,item_id,timestamp,correct,skill_id", "sq0yk", "\t"),
    "riiid": table(
        "timestamp,user_id,content_id,content_type_id,task_container_id,answered_correctly",
        "tsq00y",
    ),
    "ednet": ednet,
}


def make(name: str, path: Path, rows: int) -> None:
    FORMATS[name](path, rows)


def measure(path: Path, reader: str = "deepirt") -> tuple[float, float]:
    import deepirt.data.readers

    read = {
        "deepirt": deepirt.read,
        "pandas": pd.read_csv,
        "text": partial(pd.read_csv, dtype="str"),
    }
    before, start = peak_mb(), time.perf_counter()
    read[reader](path)
    return time.perf_counter() - start, peak_mb() - before


def beside_pandas(folder: Path) -> None:
    header("10 million rows", "read_csv, s", "with ids as text, s", "deepirt.read, s", "ratio")
    for name in "csv by student", "csv", "csv with dates":
        apart(make, name, path := folder / "log.csv", 10_000_000)
        turns = [
            [apart(measure, path, reader)[0] for reader in ("pandas", "deepirt")] for _ in range(3)
        ]
        theirs, ours = map(float, np.median(turns, 0))
        row(name, theirs, apart(measure, path, "text")[0], ours, ours / theirs)


def growth(name: str, folder: Path) -> None:
    found = []
    for rows in 1_000_000, 10_000_000:
        apart(make, name, path := folder / f"{name}-{rows}", rows)
        found.append(apart(measure, path))
    (fast, small), (slow, large) = found
    row(name, fast, slow, slow / fast, small, large, large / small)


def main(chosen: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        beside_pandas(Path(folder))
    header("format", "1M, s", "10M, s", "ratio", "1M, MB", "10M, MB", "ratio")
    for name in chosen or FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            growth(name, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
