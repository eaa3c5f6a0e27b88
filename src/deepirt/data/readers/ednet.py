"""EdNet KT1: a file for each student, and the right answers in questions.csv."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from deepirt.data.log import Report, offsets_of
from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import choose
from deepirt.data.readers.items import Items
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows
from deepirt.data.readers.sources import Source, check_size
from deepirt.data.readers.text_table import TextTable, split_lines
from deepirt.errors import DeepIRTError

COLUMNS = {"item": "questionid", "correct": "useranswer", "time": "timestamp"}


def student_files(folder: Path) -> list[Path]:
    files = [file for file in folder.glob("u*.csv") if file.stem[1:].isdigit()]
    if not files:
        raise DeepIRTError(f"{folder} is a folder without EdNet's u<id>.csv files. Name a file.")
    check_size(str(folder), sum(file.stat().st_size for file in files))
    return sorted(files, key=lambda file: int(file.stem[1:]))


def ednet_rows(files: list[Path], items: Items, options: Options) -> Rows:
    folder, first = str(files[0].parent), Source(files[0])
    like = TextTable.find(first, split_lines(first.decode(first.head)), COLUMNS.values())
    usual = {part: [name] for part, name in (COLUMNS | {"duration": "elapsedtime"}).items()}
    chosen = choose(like.names, usual, options.columns, like.source)
    if not chosen.keys() >= {"item", "correct"} or not items.keys:
        raise DeepIRTError(
            f"{folder} needs question_id and user_answer in its files, and a questions.csv with "
            "correct_answer in it or beside it. Name that file with data.item_table."
        )

    def table(file: Path) -> TextTable:
        return TextTable(Source(file), like.separator, like.skip, like.names)

    parsed = [table(file).parse((), chosen.values()) for file in files]
    offsets = offsets_of([len(part) for part in parsed])
    check_size(folder, rows=offsets[-1])
    whole = pa.concat_tables(parsed)
    columns = {
        part: whole[str(at)] if part == "time" else Coded.of_arrow(whole[str(at)], folder)
        for part, at in chosen.items()
    }
    student = np.arange(len(files), dtype=np.int32).repeat(np.diff(offsets))
    columns["student"] = Coded(student, [file.stem for file in files])
    if "duration" in columns:
        columns["duration"] = columns["duration"].values(lambda t: values.number(t) / 1000, "f4")

    def place(row: int) -> str:
        file = files[student[row]]
        return f"{file.name}, {table(file).place(row - offsets[student[row]])}"

    report = Report(folder, "ednet", columns={p: like.names[at] for p, at in chosen.items()})
    report.columns["student"] = "(the file's name)"
    rows = Rows(columns, report, place, options)
    rows.drop(columns["item"].where(lambda item: item not in items.keys), "question without a key")
    given = columns["item"].pair(columns["correct"])
    columns["correct"] = given.map(lambda p: p[1] and str(int(p[1] == items.keys.get(p[0]))))
    return rows
