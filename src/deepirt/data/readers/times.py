"""Order and time columns as numbers or dates that sort."""

import re
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray
from pandas.tseries.api import guess_datetime_format

from deepirt.data.readers.coded import Coded
from deepirt.data.threads import each

_DAY_OR_MONTH = r"^\D*(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}\b"
_HAS_DATE = r"\d+[/.-]\d+[/.-]\d+|\d{8}T|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_GROUPED = r"\d{1,3}([,. \xa0\u202f'])\d{3}(\1\d{3})*"


class UnusableError(Exception):
    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def moments(column: Any, day_first: bool | None, source: str) -> ndarray:
    """int64, float64 or datetime64[us] in UTC, with no gaps."""
    if pa.types.is_binary(column.type) or pa.types.is_large_string(column.type):
        values = _cast(column)
        if values is None:
            return _parse(Coded.of_arrow(column, source), day_first)
        column = values
    if pa.types.is_timestamp(column.type):
        found = column.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
    else:
        found = column.to_numpy(zero_copy_only=False)
        whole = found.dtype.kind in "iu" or ((abs(found) < 2**62).all() and (found % 1 == 0).all())
        found = found.astype(np.int64 if whole else np.float64, copy=False)
    if (gaps := ~np.isfinite(found)).any():
        raise UnusableError(int(gaps.argmax()), "it is empty")
    return found


def _cast(column: Any) -> Any:
    """Numbers and ISO dates, which Arrow converts far faster than pandas."""
    text = pa.string() if pa.types.is_binary(column.type) else column.type  # no copy

    def convert(kind: Any, chunk: Any) -> Any:
        return chunk.cast(text).cast(kind)

    for kind in pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
        with suppress(pa.ArrowInvalid):
            convert(kind, column[:100])  # most kinds fail here, cheaply
            chunks = getattr(column, "chunks", [column])
            return pa.chunked_array(each(partial(convert, kind), chunks, len(column)), kind)
    return None


def _parse(column: Coded, day_first: bool | None) -> ndarray:
    text = pd.Series(column.labels, dtype="str").str.strip('" ')

    def fail(marked: pd.Series, cause: str) -> UnusableError:
        row = int(marked.to_numpy()[column.codes].argmax())
        value = text[column.codes[row]]
        return UnusableError(row, f"{value[:40]!r} {cause}" if value else "it is empty")

    if (text == "").any():
        raise fail(text == "", "")
    if (dated := text.str.contains(_HAS_DATE)).any():
        if not dated.all():
            raise fail(~dated, "is not a date, as the others are")
        if (parts := text.str.extract(_DAY_OR_MONTH).dropna()).size and day_first is None:
            first, second = parts[0].astype(int), parts[2].astype(int)
            day_first = bool((first > 12).any() or (parts[1] == ".").all())
            if day_first == (second > 12).any() and (first != second).any():
                raise fail(
                    text.index.to_series().isin(parts.index[first != second]),
                    "may have the day or the month first (say which with data.day_first=true "
                    "or false)",
                )
        values = _dates(text, bool(day_first))
    else:
        grouped = text.map(lambda t: bool(re.fullmatch(_GROUPED + r"|\d{1,3}", t))).all()
        plain = text.str.replace(r"\D", "", regex=True) if grouped else text.str.replace(",", ".")
        values = pd.to_numeric(plain, errors="coerce")
    if values.isna().any():
        raise fail(values.isna(), "is neither a number nor a whole date")
    return moments(pa.array(values), None, "")[column.codes]


def _dates(text: pd.Series, day_first: bool) -> pd.Series:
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
