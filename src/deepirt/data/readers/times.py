"""Order and time columns as numbers or dates that sort."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray
from pandas.tseries.api import guess_datetime_format

from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.threads import each

_EPOCH = (6e8, 2.5e9)  # seconds since 1970, from 1989 to 2049
SPREADSHEET_DAYS = (36_526, 54_789)  # days since 1900, from 2000 to 2050
_QUICK_TYPES = (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DAY_OR_MONTH = r"^\D*(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}\b"
_HAS_DATE = rf"\d+[/.-]\d+[/.-]\d+|\d{{8}}T|{_MONTH}"
_WHOLE_DATE = re.compile(
    rf"(\w{{3,9}},? )?(\d{{4}}([/.-])\d\d?\3\d\d?|\d\d?([/.-])\d\d?\4\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ .-]+{_MONTH}\w*[ .,-]+\d{{2,4}}|{_MONTH}\w*\.? \d\d?\w*,? \d{{4}}|\d{{8}}(?=T))"
    r"([T ,]+(at )?\d.*)?"
)
_GROUPED = r"\d{1,3}([,. '])\d{3}(\1\d{3})*|\d{1,3}"
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}


class UnusableError(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row = row
        self.cause = cause


def ticks_per_second(time: ndarray) -> int | None:
    """The unit of dates, or of numbers that count from 1970. Other numbers do not tell theirs."""
    if time.dtype.kind == "M":
        return 10**6
    for ticks in 1, 10**3, 10**6, 10**9:
        if _EPOCH[0] * ticks <= time.min() and time.max() <= _EPOCH[1] * ticks:
            return ticks
    return None


def as_ticks(time: ndarray) -> ndarray:
    return time.view(np.int64) if time.dtype.kind == "M" else time


def is_date(text: str) -> bool:
    return bool(_WHOLE_DATE.fullmatch(values.unquote(text)))


def counts_from_1970(text: str) -> bool:
    return ticks_per_second(np.array([values.number(text)])) is not None


def is_spreadsheet_time(text: str) -> bool:
    days = values.number(text)
    return SPREADSHEET_DAYS[0] < days < SPREADSHEET_DAYS[1] and not days.is_integer()


def moments(column: Any, day_first: bool | None, source: str) -> ndarray:
    """`Coded` text or an Arrow array as int64, float64 or datetime64[us] in UTC, with no gaps."""
    if isinstance(column, Coded):
        return _of_coded(column.used(), day_first)
    typed = cast_text(column, _QUICK_TYPES) if is_text(column.type) else column
    if typed is None or not _is_number_or_date(typed.type):
        return _of_coded(Coded.of_arrow(column, source), day_first)
    return _of_typed(typed)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())


def _is_number_or_date(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind)


def cast_text(column: Any, kinds: Sequence[pa.DataType]) -> Any:
    """The column as the first kind that fits, or None. Arrow converts far faster than pandas."""
    text = pa.string() if pa.types.is_binary(column.type) else pa.large_string()  # no copy

    def convert(kind: pa.DataType, chunk: Any) -> Any:
        return chunk.cast(text).cast(kind)

    chunks = getattr(column, "chunks", [column])
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            convert(kind, column[:100])  # most kinds fail here, cheaply
            return pa.chunked_array(each(partial(convert, kind), chunks, len(column)), kind)
    return None


def _of_typed(column: Any) -> ndarray:
    if pa.types.is_timestamp(column.type):
        found = column.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
    else:
        found = column.to_numpy(zero_copy_only=False)
    gaps = ~np.isfinite(found)
    if gaps.any():
        raise UnusableError(int(gaps.argmax()), "it is empty")
    if found.dtype.kind == "M":
        return found
    whole = found.dtype.kind in "iu" or ((abs(found) < 2**62).all() and (found % 1 == 0).all())
    return found.astype(np.int64 if whole else np.float64, copy=False)


def _of_coded(column: Coded, day_first: bool | None) -> ndarray:
    """Reads each distinct value once."""
    try:
        typed = cast_text(pa.array(column.labels, pa.large_string()), _QUICK_TYPES)
        if typed is None:
            typed = pa.array(_parse(pd.Series(column.labels, dtype="str"), day_first))
        return _of_typed(typed)[column.codes]
    except UnusableError as error:
        raise UnusableError(int((column.codes == error.row).argmax()), error.cause) from None


def _parse(text: pd.Series, day_first: bool | None) -> pd.Series:
    text = text.str.normalize("NFKC").str.strip('" ')
    _refuse(text, text == "", "")
    dated = text.str.contains(_HAS_DATE)
    if dated.any():
        _refuse(text, ~dated, "is not a date, as the others are")
        found = _dates(text, _day_comes_first(text) if day_first is None else day_first)
    elif all(re.fullmatch(_GROUPED, cell) for cell in text):
        found = pd.to_numeric(text.str.replace(r"\D", "", regex=True), errors="coerce")
    else:
        found = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    _refuse(text, found.isna(), "is neither a number nor a whole date")
    return found


def _refuse(text: pd.Series, marked: pd.Series, cause: str) -> None:
    if marked.any():
        row = int(marked.idxmax())
        raise UnusableError(row, f"{text[row][:40]!r} {cause}" if text[row] else "it is empty")


def _day_comes_first(text: pd.Series) -> bool:
    parts = text.str.extract(_DAY_OR_MONTH).dropna()
    if parts.empty:
        return False
    first = parts[0].astype(int)
    second = parts[2].astype(int)
    day_first = bool((first > 12).any() or (parts[1] == ".").all())
    if day_first == (second > 12).any():
        cause = "may have the day or the month first (say which with data.day_first=true or false)"
        _refuse(text, first != second, cause)
    return day_first


def _dates(text: pd.Series, day_first: bool) -> pd.Series:
    if text.str.contains(r"[A-Z]{3}[-+\d:]*$").any():
        text = text.map(_with_offset)
    dates = pd.Series(pd.NaT, text.index, "datetime64[us, UTC]")
    with warnings.catch_warnings(action="ignore"):
        # A date that starts with its year has the month next, wherever the others have it.
        for year_first, group in text.groupby(text.str.contains(r"^\d{4}")):
            options = {"dayfirst": day_first and not year_first}
            for spelling in guess_datetime_format(group.iloc[0], **options), "mixed":
                left = group[dates[group.index].isna()]  # "mixed" is slow, so it takes the rest
                found = pd.to_datetime(left, format=spelling, errors="coerce", utc=True, **options)
                dates[left.index] = found.dt.as_unit("us")
    return dates


def _with_offset(date: str) -> str:
    """Spells a zone as +01:00. pandas knows few names, and reads GMT+1 as an hour behind."""
    rest, _, zone = date.rpartition(" ")
    if zone in _ZONE_HOURS:
        return f"{rest} {_ZONE_HOURS[zone]:+03}:00"
    offset = re.fullmatch(r"(?:GMT|UTC)([-+])(\d\d?):?(\d\d)?", zone)
    if offset:
        return f"{rest} {offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    return date
