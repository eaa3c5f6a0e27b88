"""What is known of each item and skill after training.

A figure in an item's row is true of that item. A model's own are shown where it tells items apart
and its difficulty is the whole of what sets them apart. Otherwise the row has the run's
`item_analysis`, since the model's figure would be a skill's, or only a part of the item's.
"""

from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.log import texts
from deepirt.data.vocabulary import NO_SKILL
from deepirt.inference import new_student
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.item_analysis import ItemAnalysis
from deepirt.inference.knowledge import Probes
from deepirt.inference.scores import sigmoid

SAME_ABILITY = 1e-4  # logits; float32's rounding


def items(ensemble: Ensemble, analysis: ItemAnalysis) -> pd.DataFrame:
    """A row for each item. What neither the model nor `analysis` knows is NaN."""
    vocabulary = ensemble.vocabulary
    ids = list(vocabulary.items)

    def measured(name: str) -> np.ndarray:
        by_item = analysis.get(name, {})
        return np.array([by_item.get(item, np.nan) for item in ids], float)

    columns: dict[str, Any] = {
        "item": texts(ids),
        "skills": pd.Series([vocabulary.item_skills.get(item, ()) for item in ids], dtype=object),
        "answers": list(vocabulary.items.values()),
        "share_right": measured("share_right"),
        "difficulty": measured("difficulty"),
        "p_new": sigmoid(-measured("difficulty")),
    }
    if all(model.vocabulary.item_tags for model in ensemble.models):
        asked = _ask_items(ensemble)
        if _is_whole(ensemble, asked):
            columns |= _own_view(ensemble, asked)
        elif "difficulty" in asked:
            columns["difficulty_term"] = asked["difficulty"]
    columns |= _observed(ensemble, "item", ids)
    return pd.DataFrame(columns | _tag_values(ensemble, ensemble.learned.trained.item_tags, ids))


def skills(ensemble: Ensemble, analysis: ItemAnalysis) -> pd.DataFrame:
    """A row for each skill. Where the log had no skills, each item is one."""
    vocabulary = ensemble.vocabulary
    if not vocabulary.skills:
        table = items(ensemble, analysis).drop(columns=["skills", "share_right"])
        return table.rename(columns={"item": "skill"})
    probes = Probes(ensemble)
    columns = probes.names() | {"answers": list(vocabulary.skills.values())}
    columns |= _own_view(ensemble, _first_row(probes.ask(ensemble.fresh())))
    columns |= _observed(ensemble, "skill", probes.skills)
    columns |= _tag_values(ensemble, ensemble.learned.trained.skill_tags, probes.skills)
    table = pd.DataFrame(columns)
    if vocabulary.item_tags:  # then a skill's figure is the mean of its items' rows
        by_item = items(ensemble, analysis).explode("skills").fillna({"skills": NO_SKILL})
        means = by_item.groupby("skills")[["difficulty", "p_new"]].mean()
        table.update(means.reindex(probes.skills).reset_index(drop=True))
    return table


def own_view_of_items(ensemble: Ensemble) -> pd.DataFrame:
    """The model's own figures by item, true of the item or not, for checking the model."""
    return pd.DataFrame(
        _own_view(ensemble, _ask_items(ensemble)), index=list(ensemble.vocabulary.items)
    )


def _ask_items(ensemble: Ensemble) -> dict[str, np.ndarray]:
    """Each output for a new student, as [items]."""
    return new_student.now(ensemble).columns()


def _first_row(asked: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values[0] for name, values in asked.items()}


def _is_whole(ensemble: Ensemble, asked: dict[str, np.ndarray]) -> bool:
    """A new student's ability is the same for every question only if it holds no difficulty."""
    if all(model.measures_difficulty for model in ensemble.models):
        return True
    has_both = "ability" in asked and "difficulty" in asked
    return has_both and bool(np.ptp(asked["ability"]) < SAME_ABILITY)


def _own_view(ensemble: Ensemble, asked: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    chance = asked["p_correct"]
    if _is_whole(ensemble, asked):
        return {"difficulty": asked["difficulty"], "p_new": chance}
    columns = {"difficulty": np.log(1 / chance - 1), "p_new": chance}
    if "difficulty" in asked:
        columns["difficulty_term"] = asked["difficulty"]
    return columns


def _observed(ensemble: Ensemble, kind: str, ids: list[str]) -> dict[str, Any]:
    """Once anything was observed: each one's answers since training, and its own shift."""
    if not ensemble.learned:
        return {}
    entries = ensemble.learned.record().get(kind, {})
    own = [entries.get(name, {"answers": 0, "shift": 0.0}) for name in ids]
    return {"new_answers": [x["answers"] for x in own], "shift": [x["shift"] for x in own]}


def _tag_values(ensemble: Ensemble, tags: dict[str, int], ids: list[str]) -> dict[str, Any]:
    """A single model's further parameters for these items or skills, if it has any."""
    if len(ensemble.models) > 1 or not tags:
        return {}
    rows = [tags.get(name, -1) for name in ids]  # one first observed since training has none
    columns = {}
    for name, by_tag in ensemble.models[0].tag_values().items():
        known = np.asarray(by_tag)
        blank: Any = {"b": False, "U": ""}.get(known.dtype.kind, np.nan)
        values = np.append(known, blank)[rows]
        if not pd.isna(values).all():
            columns[name] = values
    return columns
