"""The table formats: how to know each, its columns, and what is peculiar to it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deepirt.data.log import Report
from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import USUAL, choose, key, keys_of, listed
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import FEATURE, SORTED_BY, Rows
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError


@dataclass(frozen=True)
class Format:
    marks: str  # header names that together give it away
    columns: Mapping[str, Sequence[str]]
    prepare: Callable[[Rows], None] = lambda rows: None
    rules: Mapping[str, Any] = field(default_factory=dict)  # see `Rows`
    item_file: str = ""  # the file beside it that names each item's skills


def _columns(**names: str) -> dict[str, Sequence[str]]:
    """Parts that are not named keep their usual names. A comma starts a lower tier."""
    return USUAL | {part: tiers.split(", ") for part, tiers in names.items()}


def _seconds(rows: Rows) -> None:
    if key(rows.report.columns.get("duration")) == "msfirstresponse":
        column = rows.columns["duration"]
        rows.columns["duration"] = column.values(lambda t: values.number(t) / 1000, np.float32)


def _plain(rows: Rows) -> None:
    if clock := rows.columns.pop("clock", None):  # a date in one column, the hour in another
        if any(":" in text for text in clock.labels):
            date = Coded.of_arrow(rows.columns["time"].cast("large_string"), rows.report.source)
            joined = date.pair(clock).map(lambda pair: f"{pair[0].split(' 00:00')[0]} {pair[1]}")
            rows.columns["time"] = joined.arrow()
        else:
            del rows.report.columns["clock"]


def _assistments2009(rows: Rows) -> None:
    if "skill" in rows.columns:  # pandas saves an id column with gaps as 1.0, and R a gap as NA
        rows.columns["skill"] = rows.columns["skill"].map(
            lambda text: re.sub(r"^(\d+)[.,]0+$|^NA$", r"\1", text)
        )
    _seconds(rows)


def _assistments2015(rows: Rows) -> None:
    if rows.options.pass_mark is None:
        partial = rows.columns["correct"].where(lambda text: 0 < values.number(text) < 1)
        rows.drop(partial, "partial credit")


def _datashop(rows: Rows) -> None:
    columns = rows.columns
    if "item" not in columns and (step := columns.pop("step", None)):
        columns["item"] = (
            columns["problem"].pair(step).map(_step_name) if "problem" in columns else step
        )
    words = {"hint": "0", "unknown": "", "study": ""}
    columns["correct"] = columns["correct"].map(lambda text: words.get(text.casefold(), text))


def _step_name(names: tuple[str, str]) -> str:
    return " / ".join(names) if any(names) else ""


def _hmm_scalable(rows: Rows) -> None:
    for part in "student", "item", "skill":
        rows.columns[part] = rows.columns[part].map(lambda text: "" if text == "." else text)
    meaning = {"1": "1", "2": "0", ".": "", "": ""}
    if (odd := rows.columns["correct"].where(lambda text: text not in meaning)).any():
        raise rows.fail(int(odd.argmax()), "correct", "use 1 for right and 2 for wrong.")
    rows.columns["correct"] = rows.columns["correct"].map(meaning.get)


def _riiid(rows: Rows) -> None:
    rows.drop(rows.columns["correct"].where(lambda text: values.number(text) == -1), "lecture")


FORMATS = {
    "assistments2009": Format(
        "orderid userid problemid skillid correct",
        _columns(
            student="userid",
            item="problemid",
            skill="skillid",
            order="orderid",
            duration="msfirstresponse",
        ),
        _assistments2009,
        {"separator": "_", "order_is_answer": True},
    ),
    "assistments2015": Format(
        "userid logid sequenceid correct", _columns(skill="sequenceid"), _assistments2015
    ),
    "assistments2017": Format(
        "studentid problemid skill correct starttime",
        _columns(student="studentid", item="problemid", skill="skill", duration="timetaken"),
    ),
    "datashop": Format(
        "anonstudentid stepname",
        _columns(
            student="anonstudentid",
            item="item",
            skill="kc*",
            correct="correctfirstattempt, firstattempt",
            order="row",
            time="firsttransactiontime, stepstarttime",
            duration="stepdurationsec",
            problem="problemname",
            step="stepname",
        ),
        _datashop,
        {"time_leads": True},
    ),
    "riiid": Format(
        "contenttypeid answeredcorrectly taskcontainerid",
        _columns(item="contentid"),
        _riiid,
        item_file="questions.csv",
    ),
    "gervet": Format("userid itemid timestamp correct skillid", USUAL, item_file="q_mat.npz"),
    "table": Format("", USUAL, _plain),
    "hmm-scalable": Format("", USUAL, _hmm_scalable, {"separator": "~"}),
}
HMM_COLUMNS = ["result", "student", "item", "skills"]
KNOWN_NAMES = {name for f in FORMATS.values() for name in keys_of(f.columns)} | {"selectmasks"}


def recognise(table: Table) -> str:
    keys = set(map(key, table.names))
    if {"uid", "concepts", "responses", "selectmasks"} <= keys:
        return "pykt-sequences"
    if "anonstudentid" in keys and keys & {"correctfirstattempt", "firstattempt"}:
        return "datashop"
    return next(name for name, format in FORMATS.items() if set(format.marks.split()) <= keys)


def table_rows(table: Table, name: str, options: Options) -> Rows:
    format, keys = FORMATS[name], [key(found) for found in table.names]
    chosen = choose(table.names, format.columns, options.columns, table.source)
    for needed in "student", "correct", "item skill step":
        if not chosen.keys() & (parts := needed.split()):
            what = {"correct": "result", "item": "item or skill"}.get(parts[0], parts[0])
            raise DeepIRTError(
                f"{table.source} has no column for the {what}. Name it with "
                f"data.columns.{parts[0]}; the header has {listed(table.names) or 'no names'}."
            )
    for part, beside, pairs in [
        ("skill name", "skill", {"skillid": "skillname", "conceptid": "conceptname"}),
        ("clock", "time", {"date": "time"} if name == "table" else {}),
    ]:
        if beside in chosen and (partner := pairs.get(keys[chosen[beside]], "?")) in keys:
            chosen[part] = keys.index(partner)
    for feature in options.features:
        if feature in ("student", "item", "skills", "correct"):
            raise DeepIRTError(f"A feature cannot be called {feature!r}. Rename that column.")
        if feature not in chosen and key(feature) in keys:
            chosen[FEATURE + feature] = keys.index(key(feature))
    plain = {at for part, at in chosen.items() if part in SORTED_BY}
    coded = {at for part, at in chosen.items() if part not in SORTED_BY}
    loaded = table.load(coded, plain - coded)
    columns = {
        part: loaded[at].arrow() if part in SORTED_BY and at in coded else loaded[at]
        for part, at in chosen.items()
    }
    report = Report(table.source, name, columns={p: table.names[at] for p, at in chosen.items()})
    rows = Rows(columns, report, table.place, options, **format.rules)
    rows.cut_short = not table.ends_line
    format.prepare(rows)
    return rows
