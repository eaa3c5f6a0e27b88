"""EdNet KT1: a file for each student, and the right answers in questions.csv."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deepirt.data.log import offsets_of
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import choose, feature_places, keys_of
from deepirt.data.readers.items import Items
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows, is_plain, table_report
from deepirt.data.readers.sources import Source, check_size
from deepirt.data.readers.text_table import TextTable
from deepirt.errors import DeepIRTError

COLUMNS = {
    "item": ("questionid",),
    "correct": ("useranswer",),
    "time": ("timestamp",),
    "duration": ("elapsedtime",),
}


def student_files(folder: Path) -> list[Path]:
    files = [file for file in folder.glob("u*.csv") if file.stem[1:].isdigit()]
    if not files:
        raise DeepIRTError(f"{folder} is a folder without EdNet's u<id>.csv files. Name a file.")
    check_size(str(folder), sum(file.stat().st_size for file in files))
    return sorted(files, key=lambda file: int(file.stem[1:]))


def ednet_rows(files: list[Path], items: Items, options: Options) -> Rows:
    folder = str(files[0].parent)
    first = TextTable.find(Source(files[0]), keys_of(COLUMNS))
    chosen = choose(first.names, COLUMNS, options.columns, first.source)
    chosen |= feature_places(first.names, options.features, chosen)
    if not chosen.keys() >= {"item", "correct"} or not items.keys:
        raise DeepIRTError(
            f"{folder} needs question_id and user_answer in its files, and a questions.csv with "
            "correct_answer in it or beside it. Name that file with data.item_table."
        )

    def table(file: Path) -> TextTable:
        return TextTable(Source(file), first.separator, first.skip, first.names)

    parsed = [table(file).parse((), chosen.values()) for file in files]
    offsets = offsets_of([len(own) for own in parsed])
    check_size(folder, rows=offsets[-1])
    whole = pa.concat_tables(parsed)
    columns: dict[str, Any] = {}
    for part, at in chosen.items():
        columns[part] = whole[str(at)] if is_plain(part) else Coded.of_arrow(whole[str(at)], folder)
    student = np.arange(len(files), dtype=np.int32).repeat(np.diff(offsets))
    columns["student"] = Coded(student, [file.stem for file in files])

    def place(row: int) -> str:
        file = files[student[row]]
        return f"{file.name}, {table(file).place(row - offsets[student[row]])}"

    report = table_report(first, "ednet", chosen)
    report.source = folder
    report.columns["student"] = "(the file's name)"
    rows = Rows(columns, report, place, options, milliseconds={"time", "duration"})
    _mark(rows, items.keys)
    return rows


def _mark(rows: Rows, keys: dict[str, str]) -> None:
    """Turns the option that a student chose into a result."""

    def result(item_and_choice: tuple[str, str]) -> str:
        item, choice = item_and_choice
        return str(int(choice == keys.get(item))) if choice else ""

    columns = rows.columns
    rows.drop(columns["item"].where(lambda item: item not in keys), "question without a key")
    columns["correct"] = columns["item"].pair(columns["correct"]).map(result)
