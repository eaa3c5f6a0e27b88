"""A source's rows on their way to a log. Whatever leaves them is counted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.data.log import Report
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.columns import FEATURE, is_unnamed, says_milliseconds
from deepirt.data.readers.options import Options
from deepirt.data.readers.tables import Table
from deepirt.data.threads import each
from deepirt.errors import DeepIRTError

SORTED_BY = ("order", "time")
COUNTS = ("duration", "hints", "errors")
MAYBE_TIME = "maybe time "  # starts the part of a column whose values look like times


def is_numeric(part: str) -> bool:
    return part in COUNTS or part.startswith(FEATURE)


def is_plain(part: str) -> bool:
    """Whether a part's values are mostly distinct, and so not worth coding."""
    return part in SORTED_BY or part.startswith(MAYBE_TIME) or is_numeric(part)


@dataclass
class Rows:
    """Columns by part. Each starts as `Coded` text, or if `is_plain`, perhaps as an Arrow array."""

    columns: dict[str, Any]
    report: Report
    place: Callable[[int], str]  # where a user finds a row
    options: Options
    separator: str = "~~"  # between skills
    milliseconds: set[str] = field(default_factory=set)  # the parts that are in that unit
    order_is_answer: bool = False  # rows that share an order are one answer, whatever they hold
    time_leads: bool = False  # times order the rows where they can, and the order column otherwise
    time_is_spare: bool = False  # the rows can do without a time column that is unclear
    ties_in_order: bool = False  # rows at one time are in their true order, as a quiz's items are
    skills_listed: bool = False  # each row lists all the skills of its answer
    own_clocks: bool = False  # see `Log`
    kept: str = ""  # see `Log`
    was_log: bool = False  # the source is a DataFrame that `deepirt.read` gave
    cut_short: bool = False  # the last line has no end
    item_skills: ndarray | None = None  # each item's code of skills, once it is known to have one
    source_rows: ndarray | None = None  # where one row of the source holds many: that row, for each
    after_ordering: Callable[["Rows"], None] | None = None  # a format's own last step

    def __post_init__(self) -> None:
        self.report.rows = len(self.columns["student"].codes)
        self.columns["row"] = np.arange(self.report.rows, dtype=np.int32)
        for part in "time", "duration":
            if says_milliseconds(self.report.columns.get(part, "")):
                self.milliseconds.add(part)

    def __len__(self) -> int:
        return len(self.columns["row"])

    @property
    def itemless(self) -> bool:
        return not any(self.columns["item"].labels)

    def keep(self, chosen: ndarray) -> None:
        """Keeps the marked rows, or puts the rows in the given order."""

        def pick(array: ndarray) -> ndarray:
            # "clip" only skips the check of bounds, which takes a third of the time.
            return array[chosen] if chosen.dtype == bool else array.take(chosen, mode="clip")

        def change(part: str) -> None:
            column = self.columns[part]
            if isinstance(column, Coded):
                self.columns[part] = Coded(pick(column.codes), column.labels)
            elif isinstance(column, ndarray):
                self.columns[part] = pick(column)
            else:
                self.columns[part] = column.filter(chosen)

        each(change, list(self.columns), len(chosen))

    def drop(self, marked: ndarray, reason: str, tally: dict[str, int] | None = None) -> None:
        """Counts the marked rows in `tally`, by default the report's dropped rows."""
        count = int(np.count_nonzero(marked))
        if count:
            tally = self.report.dropped if tally is None else tally
            tally[reason] = tally.get(reason, 0) + count
            self.keep(~marked)

    def where(self, row: int) -> str:
        return self.place(int(self.columns["row"][row]))

    def fail(self, row: int, part: str, message: str) -> DeepIRTError:
        name = self.report.columns.get(part)
        column = f", column {name!r}" if name else ""
        return DeepIRTError(f"{self.report.source}, {self.where(row)}{column}: {message}")


def load_parts(table: Table, chosen: Mapping[str, int]) -> dict[str, Any]:
    """The chosen columns of a table, as `Rows` takes them."""
    coded = {at for part, at in chosen.items() if not is_plain(part)}
    loaded = table.load(coded, set(chosen.values()) - coded)
    return {part: loaded[at] for part, at in chosen.items()}


def table_report(table: Table, format: str, chosen: Mapping[str, int]) -> Report:
    used = set(chosen.values())
    others = [name for at, name in enumerate(table.names) if at not in used]
    return Report(
        table.source,
        format,
        columns={part: table.names[at] for part, at in chosen.items()},
        unused=[name for name in dict.fromkeys(others) if not is_unnamed(name)],
    )
