"""What a user may say about a file where the file itself leaves doubt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from deepirt.data.readers.columns import PARTS
from deepirt.errors import DeepIRTError, check_choice, check_number

_NOT_FEATURES = ("student", "item", "skills", "correct", "order", "problem", "fold", "group")


@dataclass(frozen=True)
class Options:
    format: str = "auto"
    columns: Mapping[str, str | bool | None] = field(default_factory=dict)  # False: use none
    q_matrix: str | Path | None = None
    item_table: str | Path | None = None
    skill_separator: str | None = None
    pass_mark: float | None = None
    right: Sequence[object] | str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    repeats: str | None = None  # where only the data show copies: "merge", "keep", or else stop
    features: Sequence[str] = ()  # the user's own numeric columns, kept in `Log.extras`
    item_vectors: Sequence[str] = ()  # vectors of `item_table`, kept in `Log.item_vectors`


OPTIONS = [option.name for option in fields(Options)]


def checked_options(given: Mapping[str, Any], formats: Sequence[str]) -> Options:
    """The user's settings, of which None stands for the default."""
    for name in given:
        check_choice("A reading option", name, OPTIONS)
    options = Options(**{name: value for name, value in given.items() if value is not None})
    check_choice("data.format", options.format, formats)
    check_choice("data.day_first", options.day_first or False, [True, False])
    check_number("data.pass_mark", options.pass_mark or 0)
    if options.repeats is not None:
        check_choice("data.repeats", options.repeats, ["merge", "keep"])
    columns = {}
    for part, header in options.columns.items():
        part = "skill" if part == "skills" else part
        check_choice("A key of data.columns", part, PARTS)
        if header is not None:
            columns[part] = header
    features = _names(options.features)
    for name in features:
        if name in _NOT_FEATURES:
            raise DeepIRTError(f"A feature cannot be called {name!r}. Rename that column.")
    return replace(
        options, columns=columns, features=features, item_vectors=_names(options.item_vectors)
    )


def _names(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))
