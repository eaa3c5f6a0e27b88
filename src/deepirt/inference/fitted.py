"""What a model has fitted for each item and skill."""

from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.log import Question, texts
from deepirt.inference.committee import Committee
from deepirt.inference.knowledge import Probes


def items(committee: Committee) -> pd.DataFrame:
    vocabulary = committee.vocabulary
    ids, found = list(vocabulary.items), dict[str, Any]()
    if ids:
        asked = committee.ask(
            committee.bags([Question(item, ()) for item in ids]), committee.fresh()
        )
        found = asked.columns()
    skills = pd.Series([vocabulary.item_skills.get(item, ()) for item in ids], dtype=object)
    names = {"item": texts(ids), "skills": skills, "answers": list(vocabulary.items.values())}
    return pd.DataFrame(names | _for_new_student(found) | _own(committee, "item_tags", ids))


def skills(committee: Committee) -> pd.DataFrame:
    """Where the log had no skills, each item is one."""
    probes, vocabulary = Probes(committee), committee.vocabulary
    counts = {"answers": list((vocabulary.skills or vocabulary.items).values())}
    own = _own(committee, "skill_tags" if vocabulary.skills else "item_tags", probes.skills)
    return pd.DataFrame(
        probes.names() | counts | _for_new_student(probes.ask(committee.fresh())) | own
    )


def _for_new_student(found: dict[str, Any]) -> dict[str, Any]:
    if not found:
        return {"difficulty": [], "p_new": []}
    chance = found["p_correct"][0]
    return {"difficulty": found.get("difficulty", [np.log(1 / chance - 1)])[0], "p_new": chance}


def _own(committee: Committee, kind: str, ids: list[str]) -> dict[str, Any]:
    tags = getattr(committee.vocabulary, kind)
    if len(committee.models) > 1 or not tags:
        return {}
    rows = [tags[name] for name in ids]
    columns = {name: np.asarray(x)[rows] for name, x in committee.models[0].tag_values().items()}
    return {name: x for name, x in columns.items() if not pd.isna(x).all()}
