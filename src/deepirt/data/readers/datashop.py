"""DataShop's exports, by student step or by transaction. The KDD Cup's files are the former."""

import re

from deepirt.data.readers import values
from deepirt.data.readers.columns import key, listed, place_of
from deepirt.data.readers.groups import group_ids, is_repeat
from deepirt.data.readers.options import Options
from deepirt.data.readers.rows import Rows
from deepirt.data.readers.tables import Table
from deepirt.errors import DeepIRTError

_MORE_SKILLS = "more skills "  # starts the part of a further column of the chosen KC model
_AUTOMATIC = {"kcsinglekc", "kcuniquestep"}  # DataShop adds these models to every data set
_OUTCOMES = {"ok": "1", "error": "0", "bug": "0", "unknown": "", "study": ""}


def skill_columns(table: Table, options: Options, notes: list[str]) -> dict[str, int]:
    """The columns of one KC model. Transactions repeat its header for each skill of a step."""
    models: dict[str, list[int]] = {}
    for at, name in enumerate(table.names):
        if key(name).startswith("kc") and not key(name).startswith("kccategory"):
            model = re.sub(r"(?<=\))\.\d+$", "", name)  # pandas numbers a repeated header
            models.setdefault(model, []).append(at)
    given = options.columns.get("skill")
    if given is False:
        return {}
    if given is None:
        model = _only_model(table, list(models), notes)
    else:
        place = place_of(table.names, str(given))
        model = "" if place is None else table.names[place]
    if model not in models:
        return {}
    first, *others = models[model]
    return {"skill": first} | {f"{_MORE_SKILLS}{at}": at for at in others}


def _only_model(table: Table, models: list[str], notes: list[str]) -> str:
    if len(models) == 1:
        return models[0]
    real = [model for model in models if key(model) not in _AUTOMATIC]
    if len(real) > 1:
        example = re.sub(r"\W+", "_", real[0]).strip("_")
        raise DeepIRTError(
            f"In {table.source}, the KC models {listed(real)} could each give the skills. Choose "
            f"one with data.columns.skill, as in data.columns.skill={example}."
        )
    if real:
        notes.append(
            f"Skills are from {real[0]!r}; the other KC models are DataShop's automatic ones."
        )
    return real[0] if real else ""


def prepare(rows: Rows) -> None:
    columns = rows.columns
    separator = str(rows.options.skill_separator or rows.separator)
    for part in [part for part in columns if part.startswith(_MORE_SKILLS)]:
        both = columns["skill"].pair(columns.pop(part))
        columns["skill"] = both.map(lambda skills: separator.join(filter(None, skills)))
        del rows.report.columns[part]
    if "item" not in columns and "step" in columns:
        step = columns.pop("step")
        columns["item"] = columns["problem"].pair(step).map(_item) if "problem" in columns else step
    columns["correct"] = columns["correct"].map(_outcome)


def prepare_transactions(rows: Rows) -> None:
    """An answer is the first attempt at a step."""
    prepare(rows)
    columns = rows.columns
    if "attempt" in columns:
        attempt = columns["attempt"]
        rows.drop(attempt.where(values.is_gap), "no attempt at a step")
        later = columns.pop("attempt").where(lambda text: values.number(text) > 1)
        rows.drop(later, "a later attempt at a step")
    elif "view" in columns:
        rows.after_ordering = _keep_first_attempts


def _keep_first_attempts(rows: Rows) -> None:
    """Without their numbers, attempts are the rows on a step within one view of its problem."""
    step = group_ids(*(rows.columns[part].codes for part in ("student", "item", "view")))
    rows.drop(is_repeat(step), "a later attempt at a step")


def _item(problem_and_step: tuple[str, str]) -> str:
    return " / ".join(problem_and_step) if any(problem_and_step) else ""


def _outcome(text: str) -> str:
    word = text.casefold()
    return "0" if "hint" in word else _OUTCOMES.get(word, text)
