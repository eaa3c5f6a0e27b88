"""A small random log that meets every kind of question and input, for checking a model."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from deepirt.data.inputs import BUILT_IN, ITEM_KEY, Inputs
from deepirt.data.log import ItemVectors, Log, Question, offsets_of
from deepirt.data.vocabulary import Vocabulary

LENGTHS = (12, 1, 37, 2, 230, 5)  # one is longer than a training window
START = 1_700_042_400  # ten in the morning, in seconds since 1970
GAPS = (5, 30, 200, 3700, 86_400)  # seconds; 20 more would not reach the clock's next step


def example_vocabulary(tag: str, item_inputs: Sequence[str] = ()) -> Vocabulary:
    item_skills = {f"q{n}": tuple(sorted({f"k{n % 4}", f"k{n % 3}"})) for n in range(9)}
    rng = np.random.default_rng(0)
    vectors = {
        name: ItemVectors(list(item_skills), rng.standard_normal((9, 3), np.float32))
        for name in item_inputs
        if name != ITEM_KEY
    }
    items = dict.fromkeys(item_skills, 20)
    skills = {f"k{n}": 20 for n in range(4)}
    return Vocabulary(tag, items, skills, item_skills, item_vectors=vectors)


def example_log(
    vocabulary: Vocabulary,
    inputs: Inputs = Inputs(),  # noqa: B008
    lengths: Sequence[int] = LENGTHS,
    seed: int = 0,
) -> Log:
    """Its questions are known items, bare skills, an unseen item and an unseen skill."""
    rng = np.random.default_rng(seed)
    size = sum(lengths)
    offsets = offsets_of(lengths)
    skills = tuple(islice(vocabulary.skills, 4))
    questions = [
        Question(item, vocabulary.item_skills.get(item, ())) for item in islice(vocabulary.items, 9)
    ]
    questions += [Question("", (skill,)) for skill in skills]
    questions += [Question("an unseen item", skills[:2]), Question("another", ("an unseen skill",))]
    question = rng.integers(len(questions), size=size, dtype=np.int32)
    correct = rng.integers(2, size=size, dtype=np.int8)

    extras = {}
    for name in inputs.by_answer:
        most = 60 if name in BUILT_IN else 3
        extras[name] = rng.integers(most, size=size).astype(np.float32)
    if inputs.uses_clock:
        extras.pop("stamp", None)
        elapsed = rng.choice(GAPS, size).cumsum()
        extras["time"] = START + elapsed - elapsed[offsets[:-1]].repeat(lengths)
    students = [str(n) for n in range(len(lengths))]
    rows = np.arange(size, dtype=np.int32)
    return Log(students, offsets, questions, question, correct, rows, extras)
