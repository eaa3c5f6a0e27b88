"""What a model may take beside ids and results: numbers for each answer, and vectors for each item.

Many logs stamp an answer when it is submitted. The gap before it then holds its own duration,
which gives its result away. So the exact `stamp` is known only after the answer, and `time` is
coarse: the previous stamp, plus the gap rounded down to steps of ten minutes.
"""

import datetime
import hashlib
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.data.log import ItemVectors, Log, Question
from deepirt.errors import DeepIRTError, check_choice

# When each input that the readers know becomes known: before its answer, or after it.
BUILT_IN = {
    "time": "before",
    "stamp": "after",
    "duration": "after",
    "hints": "after",
    "errors": "after",
}
CLOCK = ("time", "stamp")
ITEM_KEY = "item_key"  # an int64 that identifies any item, seen in training or not

CLOCK_STEP = 600.0  # seconds
# The steps fall at 17.5 minutes, 27.5 and so on. At a round number, such as a day between
# lessons, an answer's duration would decide which side of the step it lands on.
FIRST_STEP = 1050.0
# A count since 1970 that is at least this large is in nano-, micro- or milliseconds.
_UNITS = {1e17: 1e9, 1e14: 1e6, 1e11: 1e3}
_TAKEN = ("student", "item", "skill", "skills", "correct", "order", "problem", "fold", "group")


class Inputs(NamedTuple):
    """What one model, or several together, declare."""

    by_answer: Mapping[str, str] = {}  # name -> "before" or "after"
    by_item: Sequence[str] = ()

    @property
    def uses_clock(self) -> bool:
        return any(name in self.by_answer for name in CLOCK)

    @property
    def before(self) -> list[str]:
        return [name for name, known in self.by_answer.items() if known == "before"]

    def reading_options(self) -> dict[str, list[str]]:
        """What a reader must be told to keep."""
        wanted = {
            "features": [name for name in self.by_answer if name not in BUILT_IN],
            "item_vectors": [name for name in self.by_item if name != ITEM_KEY],
        }
        return {option: names for option, names in wanted.items() if names}

    def check(self) -> None:
        if not isinstance(self.by_answer, Mapping) or isinstance(self.by_item, str):
            raise DeepIRTError(
                'Declare a model\'s inputs as inputs = {"time": "before", "duration": "after"} '
                'and item_inputs = ("embedding",).'
            )
        for name, known in self.by_answer.items():
            check_choice(f"The model's inputs[{name!r}]", known, ["before", "after"])
            if BUILT_IN.get(name, known) != known:
                raise DeepIRTError(
                    f"The input {name!r} is known {BUILT_IN[name]} its answer. Declare it so."
                )
            if name in _TAKEN or name in self.by_item:
                raise DeepIRTError(f"The input name {name!r} is taken. Rename that column.")


def seconds(times: ndarray) -> ndarray:
    """A log's times as float64 seconds."""
    if times.dtype.kind == "M":
        return times.astype("datetime64[us]", copy=False).view(np.int64) / 1e6
    sizes = np.abs(times)
    return times / np.select([sizes >= least for least in _UNITS], list(_UNITS.values()), 1.0)


def stamps(log: Log, answers: ndarray) -> ndarray:
    """These answers' stamps in seconds, or NaN in a log without times."""
    if "time" not in log.extras:
        return np.full(len(answers), np.nan)
    return seconds(log.extras["time"][answers])


def second_of(moment: Any) -> float:
    """`seconds` for one datetime or number. A datetime without a zone is in UTC, as in a log."""
    if (
        isinstance(moment, float | int | Real)
        and math.isfinite(moment)
        and type(moment) is not bool
    ):
        for least, per_second in _UNITS.items():
            if abs(float(moment)) >= least:
                return float(moment) / per_second
        return float(moment)
    if isinstance(moment, datetime.date | np.datetime64) and not pd.isna(moment):
        return pd.Timestamp(moment).timestamp()
    raise DeepIRTError(f"time is {moment!r}; pass a datetime, or seconds as in the log.")


def shown_at(stamp: Any, previous: Any) -> Any:
    """The `time` of a question, from its stamp and the student's previous one: floats or arrays."""
    steps = (stamp - previous - FIRST_STEP) // CLOCK_STEP
    return previous + (steps >= 0) * (FIRST_STEP + CLOCK_STEP * steps)


def before_first(stamp: Any) -> Any:
    """What stands for the previous stamp at a student's first answer: the start of its day."""
    return stamp // 86_400 * 86_400


def columns_of(log: Log, inputs: Inputs) -> dict[str, ndarray]:
    """The log's columns behind these inputs. The clock's are both in "time"."""
    names = {"time" if name in CLOCK else name for name in inputs.by_answer}
    return {name: log.extras[name] for name in names if name in log.extras}


def item_key(item: str) -> int:
    if not item:
        return 0
    digest = hashlib.blake2b(item.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def item_tables(
    questions: Sequence[Question], names: Sequence[str], *sources: Mapping[str, ItemVectors]
) -> dict[str, ndarray]:
    """Each named input for each question. The first source that has an item gives its vector.

    The first source also sets the width. An item that none of them has gets zeros.
    """
    items = [question.item for question in questions]
    tables = {}
    for name in names:
        if name == ITEM_KEY:
            tables[name] = np.array([item_key(item) for item in items], np.int64)
            continue
        width = sources[0][name].values.shape[1] if name in sources[0] else 0
        tables[name] = np.zeros((len(items), width), np.float32)
        for source in reversed(sources):
            if width and name in source:
                _fill(tables[name], items, source[name], name)
    return tables


def _fill(table: ndarray, items: list[str], vectors: ItemVectors, name: str) -> None:
    if vectors.values.shape[1] != table.shape[1]:
        raise DeepIRTError(
            f"The item table's {name!r} has {vectors.values.shape[1]} numbers an item, and the "
            f"model was trained on {table.shape[1]}. Give vectors of that size."
        )
    rows = pd.Index(vectors.items).get_indexer(items)
    table[rows >= 0] = vectors.values[rows[rows >= 0]]
