"""What all of one tracer's live students share, and the questions that callers name."""

import difflib
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from numpy import ndarray

from deepirt.data import inputs as model_inputs
from deepirt.data.log import Question
from deepirt.data.readers.coded import cell_text
from deepirt.errors import DeepIRTError
from deepirt.fast.practice_ranker import LEAST_QUESTIONS
from deepirt.fast.steppers import Stepper, stepper_for
from deepirt.inference import states, storage
from deepirt.inference.candidates import Bank, Candidates
from deepirt.inference.ensemble import Ensemble, Questions
from deepirt.inference.knowledge import Probes

_CACHED = 50_000  # prepared questions
_CACHED_LISTS = 32  # of candidates
_MEND = "Pass a list of items, a list of their skills, or both at one length."


class Prepared(NamedTuple):
    members: list[Any]  # as each stepper takes it
    practised: Question  # as `Tries` name it


class Listed(NamedTuple):
    """Candidates as a caller listed them, which is quick to look up."""

    items: tuple[Any, ...] | None
    skills: tuple[Any, ...] | None


class LiveModel:
    """Any thread may use it."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self.learned = ensemble.learned
        self.known = {**model_inputs.BUILT_IN, **ensemble.inputs.by_answer}
        del self.known["stamp"]  # which is `time`, to a caller
        self._prepared = lru_cache(_CACHED)(self._prepare)
        self._catalog = Catalog(self)

    def __reduce__(self) -> Any:
        return LiveModel, (self.ensemble,)

    def __deepcopy__(self, memo: Any) -> "LiveModel":
        """A copy of a student is still the tracer's."""
        return self

    @cached_property
    def steppers(self) -> list[Stepper]:
        return list(map(stepper_for, self.ensemble.models, self.ensemble.askers))

    @cached_property
    def fingerprint(self) -> bytes:
        return storage.fingerprint(self.ensemble)

    @cached_property
    def examples(self) -> list[states.Example]:
        found = []
        for model, stepper in zip(self.ensemble.models, self.steppers, strict=True):
            state = stepper.update(stepper.prepare(Question("?", ())), 0, None, {})
            found.append(states.Example(state, model.state_grows))
        return found

    @property
    def catalog(self) -> "Catalog":
        """It starts afresh when a new item or skill has been observed."""
        if self._catalog.ids != len(self.learned):
            self._catalog = Catalog(self)
        return self._catalog

    def prepared(self, question: Question) -> Prepared:
        return self._prepared(self.learned.resolved(question))

    def _prepare(self, question: Question) -> Prepared:
        members = [stepper.prepare(question) for stepper in self.steppers]
        return Prepared(members, self.ensemble.practised(question))

    def check_known(self, question: Question) -> None:
        if self.ensemble.knows(question):
            return
        vocabulary = self.ensemble.vocabulary
        if question.item:
            what = f"item {question.item!r}"
            hint = _nearest(question.item, vocabulary.items or vocabulary.skills)
        else:
            what = f"skill {question.skills[0]!r}"
            names = vocabulary.skill_names.values()
            hint = _nearest(question.skills[0], [*vocabulary.skills, *names])
        raise DeepIRTError(
            f"The model knows no {what}.{hint} For a new one, name a skill that the model knows, "
            "observe answers to it, or take an average question with "
            "tracer.student(fallback=True)."
        )


class Encoded(NamedTuple):
    """A caller's list, for `Ensemble.ask`."""

    bags: Questions
    chosen: ndarray | None = None


class Catalog:
    """What depends on which items and skills there are, each made when it is first wanted."""

    def __init__(self, model: LiveModel) -> None:
        self.model = model
        self.ensemble = model.ensemble
        self.ids = len(model.learned)
        self.encoded = lru_cache(_CACHED_LISTS)(self._encoded)
        self.candidates = lru_cache(_CACHED_LISTS)(self._candidates)

    @cached_property
    def probes(self) -> Probes:
        return Probes(self.ensemble)

    @cached_property
    def _bank(self) -> Bank:
        """Every item or, where there are none, every skill."""
        vocabulary = self.ensemble.vocabulary
        if vocabulary.items:
            return Bank(self.probes, [Question(item, ()) for item in vocabulary.items])
        return Bank(self.probes, [Question("", (skill,)) for skill in vocabulary.skills if skill])

    def _encoded(self, listed: Listed, fallback: bool) -> Encoded | None:
        is_long = len(listed.items or ()) >= LEAST_QUESTIONS
        places = self._places(listed) if is_long else None
        if places is not None:
            return Encoded(self._bank.bags, places[None])
        questions = self._questions(listed, fallback)
        return Encoded(self.ensemble.bags(questions)) if questions else None

    def _candidates(self, listed: Listed, fallback: bool) -> Candidates | None:
        if listed == Listed(None, None):
            return Candidates(self._bank)
        places = self._places(listed)  # even a short list brings a long one: its skills' items
        if places is not None:
            return Candidates(self._bank, places)
        questions = self._questions(listed, fallback)
        return Candidates(Bank(self.probes, questions)) if questions else None

    def _places(self, listed: Listed) -> ndarray | None:
        """Where a ranker can take a list out of the bank, a new list needs no laying out."""
        is_large = len(self.ensemble.vocabulary.items) >= LEAST_QUESTIONS
        if listed.skills or not listed.items or not is_large or not all(self.ensemble.rankers):
            return None
        places = self._bank.places(listed.items)
        return self._bank.places(list(map(cell_text, listed.items))) if places is None else places

    def _questions(self, listed: Listed, fallback: bool) -> list[Question]:
        if listed == Listed(None, None):
            raise DeepIRTError(_MEND)
        items = listed.items or [None] * len(listed.skills or ())
        skills = listed.skills or [None] * len(items)
        questions = list(map(question_of, items, skills))
        for question in [] if fallback else questions:
            self.model.check_known(question)
        return questions


def question_of(item: Any, skills: Any) -> Question:
    """Ids are spelled as a reader would spell them, so 7 is the item "7"."""
    named = set(map(cell_text, _several(skills))) - {""}
    question = Question("" if item is None else cell_text(item), tuple(sorted(named)))
    if not question.item and not question.skills:
        raise DeepIRTError("A question needs an item or skills.")
    return question


def listed(items: Iterable[Any] | None, skills: Iterable[Any] | None) -> Listed:
    own_items = _as_tuple(items)
    own_skills = _as_tuple(skills)
    if own_skills is None:
        return Listed(own_items, None)
    if own_items is not None and len(own_items) != len(own_skills):
        raise DeepIRTError(_MEND)
    return Listed(own_items, tuple(map(_several, own_skills)))


def _several(skills: Any) -> tuple[Any, ...]:
    if skills is None:
        return ()
    is_one = isinstance(skills, str) or not isinstance(skills, Iterable)
    return (skills,) if is_one else tuple(skills)


def _as_tuple(values: Any) -> tuple[Any, ...] | None:
    if values is None:
        return None
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise DeepIRTError(_MEND)
    return tuple(values.tolist() if hasattr(values, "tolist") else values)


def _nearest(typed: str, ids: Iterable[str]) -> str:
    """A sentence, or nothing where there are no ids."""
    by_folded = {name.casefold(): name for name in ids if name}
    close = difflib.get_close_matches(typed.casefold(), by_folded, 1)
    if close:
        return f" Did you mean {by_folded[close[0]]!r}?"
    return f" Its ids look like {next(iter(by_folded.values()))!r}." if by_folded else ""
