"""The steps that every format shares, from its rows to a log."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log, Question
from deepirt.data.readers import cleaning, ordering
from deepirt.data.readers.columns import FEATURE
from deepirt.data.readers.groups import same_as_previous
from deepirt.data.readers.leaks import copies, doubts
from deepirt.data.readers.rows import Rows, is_numeric

_TEXTS = ("problem", "fold", "group")
_ENOUGH_CLOCKS = 10  # students, to tell that each has a clock of their own


def to_log(rows: Rows) -> Log:
    cleaning.clean(rows)
    ordering.read_times(rows)
    ordering.put_in_order(rows)
    copies.merge_proven(rows)
    doubts.settle(rows)
    if rows.after_ordering:
        rows.after_ordering(rows)
    return _build(rows)


def _build(rows: Rows) -> Log:
    columns = rows.columns
    question = columns["item"].pair(columns["skill"], rows.item_skills).used()
    starts = np.flatnonzero(~same_as_previous(columns["student"].codes))
    row = columns["row"]
    return Log(
        students=columns["student"].labels,
        offsets=np.append(starts, len(rows)),
        questions=[Question(item, skills) for item, skills in question.labels],
        question=question.codes,
        correct=columns["correct"],
        row=row if rows.source_rows is None else rows.source_rows[row],
        extras=_extras(rows),
        reports=[rows.report],
        skill_names=_skill_names(rows),
        own_clocks="time" in columns and (rows.own_clocks or _start_at_zero(rows, starts)),
        kept=rows.kept,
    )


def _extras(rows: Rows) -> dict[str, Any]:
    columns = rows.columns
    extras = {}
    if "time" in columns:
        extras["time"] = columns["time"]
        # The order is kept only where the log, read again without it, would be ordered otherwise.
        if "order" in columns and not ordering.rises(rows, "time"):
            extras["order"] = columns["order"]
    for part in sorted(filter(is_numeric, columns), key=_usual_first):
        extras[part.removeprefix(FEATURE)] = columns[part]
    for part in _TEXTS:
        if part in columns:
            extras[part] = pd.Categorical.from_codes(columns[part].codes, columns[part].labels)
    return extras


def _usual_first(part: str) -> int:
    return {"duration": 0, "hints": 1, "errors": 2}.get(part, 3)


def _skill_names(rows: Rows) -> dict[str, str]:
    if "skill name" not in rows.columns:
        return {}
    pairs = rows.columns["skill"].pair(rows.columns["skill name"]).used().labels
    return {skills[0]: name for skills, name in pairs if len(skills) == 1 and name}


def _start_at_zero(rows: Rows, starts: ndarray) -> bool:
    """Whether students start at time 0 and then part ways, as a count of steps or weeks doesn't."""
    time = rows.columns["time"]
    if time.dtype.kind == "M" or len(starts) < _ENOUGH_CLOCKS or (time[starts] == 0).mean() < 0.9:
        return False
    early = time[:100_000]
    return len(np.unique(early)) > len(early) / 2
