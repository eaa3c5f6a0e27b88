"""The first few of a ranking, for a summary in which a tie is called a tie."""

from typing import Any, NamedTuple

import pandas as pd

NAMES_IN_A_TIE = 6


class Place(NamedTuple):
    value: float
    rows: list[dict[str, Any]]  # those who share it and are named
    unnamed: int  # how many more share it


def leading(table: pd.DataFrame, column: str, count: int, lowest: bool = True) -> list[Place]:
    """Whole places until `count` rows have one. `column` must be rounded as the page shows it."""
    places = []
    taken = 0
    ranked = table.dropna(subset=column).sort_values(column, ascending=lowest, kind="stable")
    for value, tied in ranked.groupby(column, sort=False):
        if taken >= count:
            break
        named = tied[:NAMES_IN_A_TIE].to_dict("records")
        places.append(Place(value, named, len(tied) - len(named)))
        taken += len(tied)
    return places
