"""Tables with a row for each answer: how to know each format, and what is peculiar to it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deepirt.data.readers import datashop, time_columns, values, xapi
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import USUAL, Names, choose, feature_places, key, listed
from deepirt.data.readers.groups import run_ids, same_as_previous
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows, load_parts, table_report
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError

HMM_COLUMNS = ["result", "student", "item", "skills"]


@dataclass(frozen=True)
class Format:
    marks: Sequence[str]  # sets of header names, each of which gives it away
    columns: Names
    prepare: Callable[[Rows], None] | None = None
    rules: Mapping[str, Any] = field(default_factory=dict)  # fields of `Rows`
    item_file: str = ""  # the file beside it that names each item's skills
    # Chooses the skill columns in place of `columns`, and may add notes.
    skill_columns: Callable[[Table, Options, list[str]], dict[str, int]] | None = None


def _columns(**names: str) -> Names:
    """Parts that are not named keep their usual names. A comma starts a lower tier."""
    return USUAL | {part: tiers.split(", ") if tiers else [] for part, tiers in names.items()}


def _join_date_and_clock(rows: Rows) -> None:
    clock = rows.columns.pop("clock", None)
    if clock is None:
        return
    if not any(":" in text for text in clock.labels):
        rows.report.unused.append(rows.report.columns.pop("clock"))
        return
    date = rows.columns["time"]
    if not isinstance(date, Coded):
        date = Coded.of_arrow(date, rows.report.source)
    days = date.map(lambda text: text.split(" 00:00")[0])
    rows.columns["time"] = days.pair(clock).map(" ".join)


def _whole_skill_ids(rows: Rows) -> None:
    """pandas saves an id column with gaps as 1.0, and R saves a gap as NA."""
    if "skill" in rows.columns:
        skill = rows.columns["skill"]
        rows.columns["skill"] = skill.map(lambda text: re.sub(r"^(\d+)[.,]0+$|^NA$", r"\1", text))


def _drop_partial_credit(rows: Rows) -> None:
    if rows.options.pass_mark is None:
        partial = rows.columns["correct"].where(lambda text: 0 < values.number(text) < 1)
        rows.drop(partial, "partial credit")


def _assistments2012(rows: Rows) -> None:
    _whole_skill_ids(rows)
    _drop_partial_credit(rows)


def _hmm_scalable(rows: Rows) -> None:
    for part in "student", "item", "skill":
        if part in rows.columns:
            rows.columns[part] = rows.columns[part].map(lambda text: "" if text == "." else text)
    meaning = {"1": "1", "2": "0", ".": "", "": ""}
    odd = rows.columns["correct"].where(lambda text: text not in meaning)
    if odd.any():
        raise rows.fail(int(odd.argmax()), "correct", "use 1 for right and 2 for wrong.")
    rows.columns["correct"] = rows.columns["correct"].map(meaning.get)


def _riiid(rows: Rows) -> None:
    rows.drop(rows.columns["correct"].where(lambda text: values.number(text) == -1), "lecture")
    if rows.options.columns.get("time") is None:
        rows.own_clocks = True
        rows.milliseconds.add("time")
    if key(rows.report.columns.get("duration")) == "priorquestionelapsedtime":
        rows.milliseconds.add("duration")
        rows.after_ordering = _move_durations_back


def _move_durations_back(rows: Rows) -> None:
    """Riiid notes the time taken for each question of a bundle on the rows of the next bundle."""
    student = rows.columns["student"].codes
    continues = same_as_previous(student, rows.columns["bundle"].codes)
    starts = np.flatnonzero(~continues)
    noted = rows.columns["duration"][starts]
    has_next = student[starts[1:]] == student[starts[:-1]]
    taken = np.append(np.where(has_next, noted[1:], np.nan), np.nan).astype(np.float32)
    rows.columns["duration"] = taken[run_ids(continues)]


_DATASHOP = {
    "student": "anonstudentid",
    "item": "item",
    "skill": "",
    "order": "row",
    "problem": "problemname",
    "step": "stepname",
}
_BY_TIME = {"time_leads": True, "time_is_spare": True}
FORMATS = {
    "assistments2009": Format(
        ["orderid userid problemid skillid correct"],
        _columns(
            student="userid",
            item="problemid",
            skill="skillid",
            order="orderid",
            duration="msfirstresponse",
        ),
        _whole_skill_ids,
        {"separator": "_", "order_is_answer": True},
    ),
    "assistments2012": Format(
        ["problemlogid userid problemid starttime correct"],
        _columns(
            student="userid",
            item="problemid",
            skill="skillid, skill",
            order="problemlogid",
            time="starttime",
            duration="msfirstresponse",
        ),
        _assistments2012,
        {"time_leads": True},
    ),
    "assistments2015": Format(
        ["userid logid sequenceid correct"], _columns(skill="sequenceid"), _drop_partial_credit
    ),
    "assistments2017": Format(
        ["studentid problemid skill correct starttime"],
        _columns(student="studentid", item="problemid", skill="skill", duration="timetaken"),
    ),
    "datashop-transactions": Format(
        ["anonstudentid attemptatstep", "anonstudentid stepname outcome"],
        _columns(
            **_DATASHOP,
            correct="outcome",
            time="time",
            duration="durationsec",
            attempt="attemptatstep",
            view="problemview",
        ),
        datashop.prepare_transactions,
        _BY_TIME,
        skill_columns=datashop.skill_columns,
    ),
    "datashop": Format(
        [
            "anonstudentid correctfirstattempt",
            "anonstudentid firstattempt",
            "anonstudentid stepname",
        ],
        _columns(
            **_DATASHOP,
            correct="correctfirstattempt, firstattempt",
            time="firsttransactiontime, stepstarttime",
            duration="stepdurationsec",
        ),
        datashop.prepare,
        _BY_TIME,
        skill_columns=datashop.skill_columns,
    ),
    "riiid": Format(
        ["contenttypeid answeredcorrectly taskcontainerid"],
        _columns(
            item="contentid",
            duration="priorquestionelapsedtime, duration",
            bundle="taskcontainerid",
        ),
        _riiid,
        item_file="questions.csv",
    ),
    "gervet": Format(["userid itemid timestamp correct skillid"], USUAL, item_file="q_mat.npz"),
    "xapi": Format(["actor homepage verb object result statement"], xapi.COLUMNS, xapi.prepare),
    "table": Format([], USUAL, _join_date_and_clock),
    "hmm-scalable": Format([], USUAL, _hmm_scalable, {"separator": "~"}),
}


def recognise(table: Table) -> str:
    keys = set(map(key, table.names))
    for name, format in FORMATS.items():
        if any(set(marks.split()) <= keys for marks in format.marks):
            return name
    return "table"


def table_rows(table: Table, name: str, options: Options) -> Rows:
    format = FORMATS[name]
    notes: list[str] = []
    # ASSISTments 2012 has both problem_log_id and problemlogid.
    take_first = name == "assistments2012"
    chosen = choose(table.names, format.columns, options.columns, table.source, take_first)
    if format.skill_columns:
        chosen |= format.skill_columns(table, options, notes)
    check_needed(table, chosen)
    chosen |= _partners(table, name, chosen)
    chosen |= feature_places(table.names, options.features, chosen)
    if name == "table" and "time" not in chosen and "time" not in options.columns:
        chosen |= time_columns.candidates(table, chosen)
    report = table_report(table, name, chosen)
    report.notes = notes
    rows = Rows(load_parts(table, chosen), report, table.place, options, **format.rules)
    rows.cut_short = not table.ends_line
    if format.prepare:
        format.prepare(rows)
    return rows


def check_needed(table: Table, chosen: Mapping[str, int], student: bool = True) -> None:
    needed = {"student": ["student"]} if student else {}
    needed |= {"result": ["correct"], "item or skill": ["item", "skill", "step"]}
    for what, parts in needed.items():
        if not chosen.keys() & parts:
            raise DeepIRTError(
                f"{table.source} has no column for the {what}. Name it with "
                f"data.columns.{parts[0]}; the header has {listed(table.names) or 'no names'}."
            )


def _partners(table: Table, name: str, chosen: Mapping[str, int]) -> dict[str, int]:
    """The names beside skill ids, and the hour beside a date."""
    keys = [key(found) for found in table.names]
    skill_names = {"skillid": "skill" if name == "assistments2012" else "skillname"}
    skill_names["conceptid"] = "conceptname"
    wanted = {}
    if "skill" in chosen:
        wanted["skill name"] = skill_names.get(keys[chosen["skill"]])
    if "time" in chosen and name == "table" and keys[chosen["time"]] == "date":
        wanted["clock"] = "time"
    return {part: keys.index(partner) for part, partner in wanted.items() if partner in keys}
