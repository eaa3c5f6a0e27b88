"""Drops the rows that are no answers, judges the results, and reads ids and numbers."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.rows import Rows, is_numeric
from deepirt.data.readers.times import cast_text, is_text
from deepirt.errors import DeepIRTError

_THOUSANDS = re.compile(r"\d{1,3}([.,]\d{3})+")
_INVISIBLE = re.compile("[\u200b\u2060\ufeff\u00ad]")


def clean(rows: Rows) -> None:
    columns = rows.columns
    for part, name in rows.options.columns.items():
        if name is False and part not in ("student", "correct", "order"):
            columns.pop(part, None)
    for part in "item", "skill":
        if part not in columns:
            columns[part] = Coded.constant("", len(rows))
    for part in "student", "item", "skill":
        _unite_look_alikes(rows, part)
    _split_skills(rows)
    _drop_incomplete(rows)
    _judge(rows)
    if not len(rows):
        dropped = "".join(f"; {n:,} dropped: {why}" for why, n in rows.report.dropped.items())
        raise DeepIRTError(
            f"{rows.report.source} holds no answers{dropped or ', only a header'}. "
            "Export it again with its rows, or check data.columns."
        )
    for part in list(filter(is_numeric, columns)):
        columns[part] = read_numbers(rows, part)


def _unite_look_alikes(rows: Rows, part: str) -> None:
    """Ids that differ only in the kind of a space, or in how an accent is stored, are one."""
    column = rows.columns[part]
    if "".join(column.labels).isascii():
        return
    spellings: dict[str, list[str]] = {}
    for label in column.labels:
        spellings.setdefault(_as_seen(label), []).append(label)
    alike = {seen: labels for seen, labels in spellings.items() if len(labels) > 1}
    if alike:
        united = {label: seen for seen, labels in alike.items() for label in labels}
        rows.columns[part] = column.map(lambda label: united.get(label, label))
        example = " and ".join(map(ascii, next(iter(alike.values()))[:2]))
        rows.report.notes.append(f"Ids that look alike, such as {example}, are one {part}.")


def _as_seen(label: str) -> str:
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFC", label))
    return re.sub(r"[^\S\x00-\x7f]", " ", visible)


def _split_skills(rows: Rows) -> None:
    column = rows.columns["skill"]
    separator = str(rows.options.skill_separator or rows.separator)
    filled = [label for label in column.labels if label]
    rows.skills_listed = all(map(values.is_sequence, filled))
    rows.columns["skill"] = column.map(lambda text: values.skills(text, separator))


def _drop_incomplete(rows: Rows) -> None:
    columns = rows.columns
    names = rows.report.columns

    def blank(part: str) -> ndarray:
        return columns[part].where(lambda label: not label)

    if rows.cut_short and len(rows) and blank("correct")[-1] and not blank("student")[-1]:
        raise rows.fail(
            len(rows) - 1,
            "correct",
            "the file ends before this result. It was cut short: export it again, or remove "
            "that line.",
        )
    if "" in columns["student"].labels:
        rows.drop(blank("student") & blank("correct"), "empty row")
        rows.drop(blank("student"), "no student")
    if names.get("correct") in columns["correct"].labels:
        again = columns["student"].where(lambda t: t.lstrip("\ufeff") == names.get("student"))
        rows.drop(again, "the header again")
    if "" in columns["item"].labels:
        rows.drop(blank("item") & blank("skill"), "no item or skill")


def _judge(rows: Rows) -> None:
    _drop_no_response(rows)
    column = rows.columns["correct"]
    results = column.values(lambda text: values.result(text, rows.options), np.int8)
    if results.max(initial=0) == values.UNKNOWN:
        row = int(results.argmax())
        text = column.label_at(row)
        shown = text.replace(values.JOIN, ",")[:40]
        raise rows.fail(row, "correct", f"{shown!r} is neither right nor wrong. {_advice(text)}")
    rows.columns["correct"] = results
    rows.drop(results == values.MISSING, "no result")


def _drop_no_response(rows: Rows) -> None:
    """Beside 0, a lone -1 marks an item that was not answered, as pyBKT has it."""
    column = rows.columns["correct"]
    if not any(values.number(text) == -1 for text in column.labels):
        return
    numbers = {values.number(text) for text in column.used().labels}
    if 0 in numbers and [number for number in numbers if number < 0] == [-1]:
        rows.drop(column.where(lambda text: values.number(text) == -1), "no response (-1)")


def _advice(text: str) -> str:
    score = values.number(text.removesuffix("%"))
    if score == -1:
        return "If -1 means wrong, set data.right=[1]; if it means no answer, leave it blank."
    if values.is_sequence(text) or re.fullmatch(r"[-\d.]+([,; ]+[-\d.]+){2,}", text):
        return "A list of results needs a list of items or skills of the same length beside it."
    if not np.isfinite(score):
        return (
            "Use 1 and 0, with a blank for no answer; or list the values that mean right with "
            "data.right=[...], and all others count as wrong."
        )
    return "If these are scores, give the lowest that counts as right with data.pass_mark."


def read_numbers(rows: Rows, part: str) -> ndarray:
    """float32, with NaN for a blank. What cannot be read is blank too, and counted."""
    column = rows.columns[part]
    numbers = None if isinstance(column, Coded) else _plain_numbers(column)
    in_milliseconds = part in rows.milliseconds
    # Milliseconds that all read as under a second may be written as 9.000 for nine thousand.
    if numbers is None or (in_milliseconds and not (numbers >= 1000).any()):
        numbers = _spelled_numbers(rows, part)
    return (numbers / 1000 if in_milliseconds else numbers).astype(np.float32)


def _spelled_numbers(rows: Rows, part: str) -> ndarray:
    column = rows.columns[part]
    if not isinstance(column, Coded):
        column = Coded.of_arrow(column, rows.report.source)
    if part in rows.milliseconds:  # so 9,000 and 9.000 are nine thousand
        column = column.map(lambda t: re.sub("[.,]", "", t) if _THOUSANDS.fullmatch(t) else t)
    numbers = column.values(values.quantity, np.float64)
    unread = int(np.count_nonzero(np.isnan(numbers) & ~column.where(values.is_gap)))
    if unread:
        name = rows.report.columns.get(part, part)
        rows.report.notes.append(
            f"Left blank: {unread:,} unreadable value{'s' * (unread > 1)} in column {name!r}."
        )
    return numbers


def _plain_numbers(column: Any) -> ndarray | None:
    """The quick way, where every cell is blank or a finite number as programs write it."""
    if is_text(column.type):
        blank = pc.equal(pc.binary_length(column), 0)
        column = cast_text(pc.if_else(blank, None, column), [pa.float64()])
    if column is None or not (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    ):
        return None
    numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return None if np.isinf(numbers).any() else numbers
