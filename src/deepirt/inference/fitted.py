"""What a model has fitted for each item and skill."""

from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.log import Question, texts
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.knowledge import Probes


def items(ensemble: Ensemble) -> pd.DataFrame:
    vocabulary = ensemble.vocabulary
    ids, found = list(vocabulary.items), dict[str, Any]()
    if ids:
        asked = ensemble.ask(ensemble.bags([Question(item, ()) for item in ids]), ensemble.fresh())
        found = asked.columns()
    skills = pd.Series([vocabulary.item_skills.get(item, ()) for item in ids], dtype=object)
    names = {"item": texts(ids), "skills": skills, "answers": list(vocabulary.items.values())}
    return pd.DataFrame(names | _for_new_student(found) | _own(ensemble, "item_tags", ids))


def skills(ensemble: Ensemble) -> pd.DataFrame:
    """Where the log had no skills, each item is one."""
    probes, vocabulary = Probes(ensemble), ensemble.vocabulary
    counts = {"answers": list((vocabulary.skills or vocabulary.items).values())}
    own = _own(ensemble, "skill_tags" if vocabulary.skills else "item_tags", probes.skills)
    return pd.DataFrame(
        probes.names() | counts | _for_new_student(probes.ask(ensemble.fresh())) | own
    )


def _for_new_student(found: dict[str, Any]) -> dict[str, Any]:
    if not found:
        return {"difficulty": [], "p_new": []}
    chance = found["p_correct"][0]
    return {"difficulty": found.get("difficulty", [np.log(1 / chance - 1)])[0], "p_new": chance}


def _own(ensemble: Ensemble, kind: str, ids: list[str]) -> dict[str, Any]:
    tags = getattr(ensemble.vocabulary, kind)
    if len(ensemble.models) > 1 or not tags:
        return {}
    rows = [tags[name] for name in ids]
    columns = {name: np.asarray(x)[rows] for name, x in ensemble.models[0].tag_values().items()}
    return {name: x for name, x in columns.items() if not pd.isna(x).all()}
