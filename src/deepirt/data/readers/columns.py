"""Which column plays which part."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

from deepirt.errors import DeepIRTError

# For each part, tiers of names. A better tier wins; two matches within one tier need a choice.
# A name is a regular expression for a header's `key`.
Names: TypeAlias = Mapping[str, Sequence[str]]

USUAL: dict[str, Sequence[str]] = {
    "student": (
        "student studentid user userid uid learner learnerid anonstudentid pupil pupilid",
        "username studentname",
        "subjectid",
    ),
    "item": (
        "item itemid question questionid qid exercise exerciseid problemid",
        "problem contentid task taskid",
        "itemname questionname problemname exercisename",
    ),
    "skill": (
        "skill skills skillid skillids kc kcs kcid concept concepts conceptid",
        "skillname conceptname kcname knowledgecomponent",
        "topic topicid tag tags",
    ),
    "correct": (
        "correct iscorrect answeredcorrectly correctness",
        "result outcome success score",
        "response label",
    ),
    "order": ("order orderid", "logid"),
    "time": (
        "timestamp",
        "datetime",
        "starttime",
        "answeredat",
        "submittedat",
        "createdat",
        "date",
        "time",
        "timestampms timems starttimems",
    ),
    "duration": ("duration", "seconds", "durationsec durationseconds", "durationms"),
    "hints": ("hints", "hintcount"),
    "errors": ("errors", "incorrects"),
    "problem": ("problem",),
}
PARTS = (*USUAL, "fold", "group")  # the last two only where the user names them
FEATURE = "feature "  # starts the part of a user's own numeric column


@lru_cache(4096, typed=True)  # JSON repeats its names in every record
def key(name: object) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def keys_of(usual: Names) -> set[str]:
    return {name for tiers in usual.values() for tier in tiers for name in tier.split()}


def is_unnamed(name: str) -> bool:
    """Whether a header is blank, or what pandas makes of a blank one."""
    return bool(re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name))


def says_milliseconds(name: str) -> bool:
    """As in `time_ms`, `Time (ms)`, `timeMs` or `ms_first_response`, but not in `items`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    units = {"ms", "msec", "millis", "milliseconds", "timems", "timestampms", "durationms"}
    return any(word.casefold() in units for word in words)


def choose(
    names: Sequence[str],
    usual: Names,
    given: Mapping[str, str | bool | None],
    source: str,
    take_first: bool = False,
) -> dict[str, int]:
    """The place of each part's column. With `take_first`, equally good columns need no choice."""
    keys = [key(name) for name in names]
    chosen = {}
    for part, name in given.items():
        if name is not None and name is not False:
            chosen[part] = _named(names, str(name), part, source)
    for part, tiers in usual.items():
        if part in chosen or given.get(part) is False:
            continue
        found = _best_tier(keys, tiers, taken=set(chosen.values()))
        if len(found) > 1 and not take_first:
            raise DeepIRTError(
                f"In {source}, the columns {listed([names[at] for at in found])} could each "
                f"be the {'result' if part == 'correct' else part}. "
                f"Choose one with data.columns.{part}."
            )
        if found:
            chosen[part] = found[0]
    return chosen


def _named(names: Sequence[str], name: str, part: str, source: str) -> int:
    place = place_of(names, name)
    if place is None:
        raise DeepIRTError(
            f"{source} has no column {name!r}. Set data.columns.{part} to one of: {listed(names)}."
        )
    return place


def place_of(names: Sequence[str], name: str) -> int | None:
    """The column of exactly that name, or else the first that differs only in spelling."""
    if name in names:
        return names.index(name)
    keys = [key(found) for found in names]
    return keys.index(key(name)) if key(name) in keys else None


def _best_tier(keys: Sequence[str], tiers: Sequence[str], taken: set[int]) -> list[int]:
    for tier in tiers:
        pattern = re.compile(tier.replace(" ", "|"))
        found = [at for at, name in enumerate(keys) if at not in taken and pattern.fullmatch(name)]
        if found:
            return found
    return []


def feature_places(
    names: Sequence[str], features: Sequence[str], chosen: Mapping[str, int]
) -> dict[str, int]:
    """The user's own columns that the source has. One such as `duration` is a part already."""
    places = {}
    for feature in features:
        place = place_of(names, feature)
        if place is not None and feature not in chosen:
            places[FEATURE + feature] = place
    return places


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [repr(name[:40]) for name in names if name]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
