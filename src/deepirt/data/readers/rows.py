"""The steps that every format shares: drop, judge, order, merge, and count all of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import Log, Question, Report, offsets_of
from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.merge import answer_ids, has_repeats, same_as_previous, unite
from deepirt.data.readers.options import Options
from deepirt.data.readers.times import UnusableError, moments
from deepirt.data.threads import each
from deepirt.errors import DeepIRTError

SORTED_BY = ("order", "time")
COUNTS = ("duration", "hints", "errors")
FEATURE = "feature "  # starts the part of a user's own numeric column


@dataclass
class Rows:
    """A source's columns by part: `Coded` text, but for order and time, which are Arrow arrays."""

    columns: dict[str, Any]
    report: Report
    place: Callable[[int], str]
    options: Options
    separator: str = "~~"  # between skills
    order_is_answer: bool = False  # rows that share an order are one answer, whatever they hold
    time_leads: bool = False  # times order the rows where they can, and the order column otherwise
    cut_short: bool = False  # the last line has no end

    def __post_init__(self) -> None:
        self.report.rows = len(self.columns["student"].codes)
        self.columns["row"] = np.arange(self.report.rows, dtype=np.int32)

    def __len__(self) -> int:
        return len(self.columns["row"])

    def keep(self, chosen: ndarray) -> None:
        def change(part: str) -> None:
            column = self.columns[part]
            if isinstance(column, Coded):
                self.columns[part] = column.at(chosen)
            else:
                self.columns[part] = (
                    column[chosen] if isinstance(column, ndarray) else column.filter(chosen)
                )

        each(change, list(self.columns), len(chosen))

    def drop(self, marked: ndarray, reason: str, tally: dict[str, int] | None = None) -> None:
        if count := int(np.count_nonzero(marked)):
            tally = self.report.dropped if tally is None else tally
            tally[reason] = tally.get(reason, 0) + count
            self.keep(~marked)

    def fail(self, row: int, part: str, message: str) -> DeepIRTError:
        name = self.report.columns.get(part)
        place = self.place(int(self.columns["row"][row])) + (f", column {name!r}" if name else "")
        return DeepIRTError(f"{self.report.source}, {place}: {message}")

    def log(self) -> Log:
        for part in "item", "skill":
            self.columns.setdefault(part, Coded.constant("", len(self)))
        separator = str(self.options.skill_separator or self.separator)
        self.columns["skill"] = self.columns["skill"].map(lambda t: values.skills(t, separator))
        self._drop_incomplete()
        self._judge()
        if not len(self):
            why = "".join(f"; {n:,} dropped: {why}" for why, n in self.report.dropped.items())
            raise DeepIRTError(
                f"{self.report.source} holds no answers{why or ', only a header'}. "
                "Export it again with its rows, or check data.columns."
            )
        self._read_times()
        self._sort()
        self._merge()
        return self._build()

    def _drop_incomplete(self) -> None:
        columns, names = self.columns, self.report.columns

        def blank(part: str) -> ndarray:
            return columns[part].where(lambda label: not label)

        if self.cut_short and len(self) and blank("correct")[-1] and not blank("student")[-1]:
            raise self.fail(
                len(self) - 1,
                "correct",
                "the file ends before this result. It was cut short: export it again, or remove "
                "that line.",
            )
        self.drop(blank("student") & blank("correct"), "empty row")
        if names.get("correct") in columns["correct"].labels:
            again = columns["student"].where(lambda t: t.lstrip("\ufeff") == names["student"])
            self.drop(again, "the header again")
        self.drop(blank("student"), "no student")
        self.drop(blank("item") & blank("skill"), "no item or skill")

    def _judge(self) -> None:
        column = self.columns["correct"]
        results = column.values(lambda text: values.result(text, self.options), np.int8)
        if (unknown := results == values.UNKNOWN).any():
            row = int(unknown.argmax())
            text = column.labels[column.codes[row]]
            mend = (
                "Use 1 and 0, or list the values that mean right with data.right=[...]."
                if np.isnan(values.number(text.removesuffix("%")))
                else "If these are scores, give the lowest that counts as right with "
                "data.pass_mark."
            )
            raise self.fail(row, "correct", f"{text[:40]!r} is neither right nor wrong. {mend}")
        self.columns["correct"] = results
        self.drop(results == values.MISSING, "no result")

    def _read_times(self) -> None:
        for part in SORTED_BY:
            if part not in self.columns:
                continue
            try:
                found = moments(self.columns.pop(part), self.options.day_first, self.report.source)
            except UnusableError as error:
                spare = part == "time" and ("order" in self.columns or self.time_leads)
                if not spare or self.options.columns.get(part):
                    mend = f"Mend it, or ignore the column with data.columns.{part}=false."
                    raise self.fail(error.row, part, f"{error.cause}. {mend}") from None
                self.report.notes.append(f"Times are not used: one is unclear, as {error.cause}.")
            else:
                if found.min() < found.max() or (part == "order" and self.order_is_answer):
                    self.columns[part] = found
                    continue
            self.report.columns.pop(part, None)

    def _sort(self) -> None:
        columns = self.columns
        columns["student"] = columns["student"].used()
        keys = [part for part in SORTED_BY if part in columns]
        keys = keys if self.time_leads else keys[::-1]  # the last decides; earlier ones break ties
        self._group()
        for part in keys:
            if not self._rises(part):
                self.keep(_stable_order(columns[part]))
                self._group()

    def _group(self) -> None:
        student = self.columns["student"].codes
        if (student[1:] < student[:-1]).any():
            labels = self.columns.pop("student").labels  # counted out, which beats gathering
            self.keep(_stable_order(student))
            codes = np.arange(len(labels), dtype=np.int32).repeat(np.bincount(student))
            self.columns["student"] = Coded(codes, labels)

    def _rises(self, part: str) -> bool:
        student, key = self.columns["student"].codes, self.columns[part]
        return not ((key[1:] < key[:-1]) & (student[1:] == student[:-1])).any()

    def _merge(self) -> None:
        """Rows that are one answer under several skills become one."""
        columns = self.columns
        keys: list[Any] = [part for part in SORTED_BY if part in columns]
        for part in ["order"] if self.order_is_answer else keys or [None]:
            rows, answer = answer_ids(columns, part, self.order_is_answer)
            if len(rows):
                self._check_results_agree(rows, answer)
                columns["skill"], extra, copies = unite(columns["skill"], rows, answer)
                self.drop(copies, "exact duplicate", self.report.merged)
                self.drop(extra[~copies], "another skill of the same answer", self.report.merged)

    def _check_results_agree(self, rows: ndarray, answer: ndarray) -> None:
        results = self.columns["correct"][rows]
        differs = results != results[np.unique(answer, return_index=True)[1]][answer]
        if differs.any():
            raise self.fail(
                rows[differs.argmax()],
                "correct",
                "this row has the order of an earlier one, and another result. Mend it, or read "
                "each row as an answer with data.format=table.",
            )

    def _numbers(self, part: str) -> ndarray:
        column = self.columns[part]
        if not isinstance(column, Coded):
            return column
        numbers = column.values(values.quantity, np.float32)
        blank = column.where(lambda text: text.casefold() in values.GAPS)
        unread = np.count_nonzero(np.isnan(numbers) & ~blank)
        if unread:
            name = self.report.columns.get(part, part)
            self.report.notes.append(f"Not numbers, so left blank: {unread:,} in column {name!r}.")
        return numbers

    def _build(self) -> Log:
        columns = self.columns
        extras = {"time": columns["time"]} if "time" in columns else {}
        # Kept only where the log, read again without it, would be ordered or merged otherwise.
        if "order" in columns and not self.time_leads:
            disagrees = "time" in columns and not self._rises("time")
            if disagrees or ("time" not in columns and has_repeats(columns)):
                extras["order"] = columns["order"]
        for part in [*COUNTS, *(part for part in columns if part.startswith(FEATURE))]:
            if part in columns:
                extras[part.removeprefix(FEATURE)] = self._numbers(part)
        if "problem" in columns:
            extras["problem"] = pd.Categorical.from_codes(*columns["problem"])
        question, student = columns["item"].pair(columns["skill"]).used(), columns["student"]
        names = {}
        if "skill name" in columns:
            pairs = columns["skill"].pair(columns["skill name"]).used().labels
            names = {skills[0]: name for skills, name in pairs if len(skills) == 1 and name}
        starts = np.flatnonzero(~same_as_previous(student.codes))
        return Log(
            student.labels,
            offsets_of(np.diff(starts, append=len(self))),
            [Question(*pair) for pair in question.labels],
            question.codes,
            columns["correct"],
            columns["row"],
            extras,
            [self.report],
            skill_names=names,
        )


def _stable_order(keys: ndarray) -> ndarray:
    """A stable argsort. Sorting key and place packed in one integer is several times faster."""
    bits = len(keys).bit_length()
    keys = keys.view(np.int64) if keys.dtype.kind == "M" else keys
    if keys.dtype.kind == "i" and int(keys.max()) - int(keys.min()) < 1 << (63 - bits):
        packed = np.subtract(keys, keys.min(), dtype=np.int64)
    else:
        order, packed = keys.argsort(), np.empty(len(keys), np.int64)
        packed[order] = np.cumsum(~same_as_previous(keys[order]))
    packed <<= bits
    packed += np.arange(len(keys), dtype=np.int32)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed
