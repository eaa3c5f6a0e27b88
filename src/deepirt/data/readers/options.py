"""What a user may say about a file where the file itself leaves doubt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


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
    features: Sequence[str] = ()  # the user's own numeric columns, kept in `Log.extras`
    item_vectors: Sequence[str] = ()  # vectors of `item_table`, kept in `Log.item_vectors`
