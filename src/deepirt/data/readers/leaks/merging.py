"""Makes one row of the rows that are one answer."""

import numpy as np
from numpy import ndarray

from deepirt.data.readers.coded import Coded
from deepirt.data.readers.groups import first_rows, group_ids, is_repeat, occurrences
from deepirt.data.readers.rows import Rows

COPY = "a copy of an answer"
SKILL_ROW = "another skill of the same answer"


def merge(rows: Rows, at: ndarray, answer: ndarray) -> None:
    """Of the rows `at`, those with the same `answer` id become the first, with all their skills."""
    later = is_repeat(answer)
    if not later.any():
        return
    skill = rows.columns["skill"]
    copied = is_repeat(group_ids(answer, skill.codes[at]))
    adding = later & ~copied
    if adding.any():
        rows.item_skills = None
        rows.columns["skill"] = _add_skills(skill, at[adding], at[first_rows(answer)][adding])
    for reason, marked in (COPY, copied), (SKILL_ROW, adding):
        count = int(np.count_nonzero(marked))
        if count:
            rows.report.merged[reason] = rows.report.merged.get(reason, 0) + count
    stays = np.ones(len(rows), bool)
    stays[at[later]] = False
    rows.keep(stays)


def _add_skills(skill: Coded, givers: ndarray, takers: ndarray) -> Coded:
    """Each taker also gets its giver's skills. A round adds one giver to every taker with one."""
    codes = skill.codes.copy()
    labels = list(skill.labels)
    turn = occurrences(takers)
    order = np.argsort(turn, kind="stable")
    for now in np.split(order, np.cumsum(np.bincount(turn))[:-1]):
        pairs = Coded(codes[takers[now]], labels).pair(skill.at(givers[now])).used()
        codes[takers[now]] = len(labels) + pairs.codes
        labels = labels + [tuple(sorted({*own, *added})) for own, added in pairs.labels]
    return Coded(codes, labels).map(tuple)
