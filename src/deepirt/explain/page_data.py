"""What a page's scripts are given: their libraries, tables as JSON, and arrays compressed."""

import base64
import gzip
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

# Found by path, since importing these packages would load what the pages do not use.
_LIBRARIES = {
    "datatables": ("itables", "itables/html/dt_bundle.js"),
    "chart": ("chartkick", "chartkick/django/static/chartkick/Chart.bundle.js"),
}


def libraries() -> dict[str, str]:
    """Each script as a URL that holds it, so that the page is one file."""
    urls = {}
    for name, (package, path) in _LIBRARIES.items():
        script = Path(str(distribution(package).locate_file(path))).read_bytes()
        urls[name] = f"data:text/javascript;charset=utf-8;base64,{_base64(script)}"
    return urls


def rows(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """By column, with None for a blank."""
    finite = frame.replace([np.inf, -np.inf], np.nan)
    return finite.astype(object).where(finite.notna(), None).to_dict("list")


def packed(values: Any, kind: str) -> dict[str, str]:
    """For `unpack` in widgets.js. `kind` is an integer type such as Uint8, and bounds them."""
    limits = np.iinfo(kind.lower())
    array = np.clip(values, limits.min, limits.max).astype(limits.dtype.newbyteorder("<"))
    return {"kind": kind, "gzip": _base64(gzip.compress(array.tobytes(), 4, mtime=0))}


def percent(share: Any) -> ndarray:
    """Rounded once, here, so that a summary and its table cannot differ."""
    return np.round(100 * np.asarray(share, float))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
