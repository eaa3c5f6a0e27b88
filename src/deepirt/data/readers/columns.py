"""Which column plays which part."""

import re
from collections.abc import Mapping, Sequence

from deepirt.errors import DeepIRTError

# For each part, tiers of names. A better tier wins; two matches within one tier need a choice.
USUAL: dict[str, tuple[str, ...]] = {
    "student": (
        "student studentid user userid uid learner learnerid anonstudentid pupil pupilid",
        "username studentname",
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
    ),
    "duration": ("duration", "seconds"),
    "hints": ("hints", "hintcount"),
    "errors": ("errors", "incorrects"),
    "problem": ("problem",),
}


def key(name: object) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def keys_of(tiers: Mapping[str, Sequence[str]]) -> set[str]:
    return {name for names in tiers.values() for tier in names for name in tier.split()}


def choose(
    names: Sequence[str],
    usual: Mapping[str, Sequence[str]],
    given: Mapping[str, str | bool | None],
    source: str,
) -> dict[str, int]:
    """The place of each part's column. A usual name that ends in * is a prefix."""
    keys = [key(name) for name in names]
    chosen = {}
    for part, name in given.items():
        if name is not None and name is not False:
            exact = [at for at, found in enumerate(names) if found == str(name)]
            close = [at for at, found in enumerate(keys) if found == key(name)]
            if not exact and not close:
                raise DeepIRTError(
                    f"{source} has no column {name!r}. Set data.columns.{part} to one of: "
                    f"{listed(names)}."
                )
            chosen[part] = (exact or close)[0]
    for part, tiers in usual.items():
        for tier in tiers if part not in chosen and given.get(part) is not False else ():
            pattern = re.compile(tier.replace(" ", "|").replace("*", ".+"))
            free = (at for at in range(len(keys)) if at not in chosen.values())
            found = [at for at in free if pattern.fullmatch(keys[at])]
            if len(found) > 1:
                raise DeepIRTError(
                    f"In {source}, the columns {listed([names[at] for at in found])} could each "
                    f"be the {'result' if part == 'correct' else part}. "
                    f"Choose one with data.columns.{part}."
                )
            if found:
                chosen[part] = found[0]
                break
    return chosen


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [repr(name[:40]) for name in names if name]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
