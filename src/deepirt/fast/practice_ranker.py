"""Asks Practice IRT a long list of questions, at a fraction of the cost of its `ask`.

A history says the same of all the questions that have the same skills, unless the student has met
their item. So it is read once for each set of skills and for each item met. What a question adds
to the hidden units depends on no student, and is computed once for the list.
"""

import logging

import numpy as np
import pandas as pd
import torch
from numpy import ndarray
from torch import Tensor
from torch.nn import functional as F

from deepirt.data.batches import Bags, owners
from deepirt.data.examples import example_log
from deepirt.data.log import offsets_of, spans
from deepirt.data.parts import Part
from deepirt.fast import proof
from deepirt.fast.asking import Asker
from deepirt.models.contract import Known, Prediction, State, inputs_of, of_chosen, sequences_for
from deepirt.models.history import questions_of, traces_of
from deepirt.models.practice_irt import LAST_KEY, C, E, PracticeIRT
from deepirt.ops import history, ranking
from deepirt.ops.history import Questions, Steps, Traces
from deepirt.ops.history.cpu import KEY, standardize
from deepirt.ops.runtime.launch import array
from deepirt.ops.runtime.matmul import pack
from deepirt.ops.runtime.simd import LANES

LEAST_QUESTIONS = 256  # with fewer, the model's own `ask` is as quick
_log = logging.getLogger(__name__)


class PracticeRanker:
    """It holds the model's weights in the layout of `ops.ranking`."""

    @torch.inference_mode()
    def __init__(self, model: PracticeIRT) -> None:
        self.model = model
        self.usual = array(model.usual)
        self.center = array(model.center)
        self.scale = array(model.scale)
        d_k = model.keys.weight.shape[1]
        self.from_context, self.from_key, self.from_last_key = _widened(model.to_hidden).split(
            [C, d_k, d_k]
        )
        self.hidden_bias = _widened(model.hidden_bias)
        self.mixing = _widened(model.mixing.abs())

        def laid_out(terms: Tensor) -> Tensor:
            offset, gain, bias = terms.split(model.sizes, 1)
            first = F.pad(gain[:, :E], (0, -(E + 1) % LANES))
            return torch.cat([first, offset, _widened(gain[:, E:]), _widened(bias)], 1)

        spare_units = len(self.hidden_bias) - len(model.hidden_bias)
        self.to_terms = pack(array(F.pad(laid_out(model.to_terms), (0, 0, 0, spare_units))))
        self.terms_bias = array(laid_out(model.terms_bias[None]))
        most_gain = F.pad(model.most_gain.T, (1, model.sizes[2]))
        self.most_gain = array(laid_out(most_gain))

    def peek(
        self, questions: Questions, asked: ndarray, sizes: ndarray, time: ndarray, traces: Traces
    ) -> history.Found:
        """Standardized features, where student s is asked the next sizes[s] of `asked`."""
        unread = np.empty(0, np.float32)
        fold = np.zeros(len(asked), np.int8)
        steps = Steps(offsets_of(sizes), asked, fold, time.repeat(sizes), unread, time[:0], unread)
        found = history.peek(steps, questions, self.usual, self.model.items, traces)
        standardize(found.features, self.center, self.scale)
        return found


class Listing:
    """A list of questions, with all that is known of them before any student is asked.

    Attributes:
        questions: Each set of skills as a question without an item, and then the list.
        groups: How many such sets there are.
        group: [questions], each one's set.
        of_item: [questions, H], what an item's own context adds to the hidden units.
        of_question: [questions, H], that and what its embedding adds.
    """

    @torch.inference_mode()
    def __init__(self, ranker: PracticeRanker, bags: Bags, inputs: Known) -> None:
        self.ranker = ranker
        listed = questions_of(bags, inputs)
        skills: list[tuple[int, ...]] = [()] * bags.size
        is_skill = listed.own & (listed.tag > ranker.model.items)
        question = array(owners(bags.offsets, len(listed.tag)))
        for n, tag in zip(question[is_skill].tolist(), listed.tag[is_skill].tolist(), strict=True):
            skills[n] += (tag,)
        self.group, sets = pd.factorize(pd.Series(skills))
        self.groups = len(sets)
        tags = np.array([tag for own in sets for tag in own], np.int64)
        self.questions = Questions(
            tag=np.concatenate([tags, listed.tag]),
            own=np.concatenate([np.ones(len(tags), bool), listed.own]),
            offsets=offsets_of(np.concatenate([[*map(len, sets)], np.diff(listed.offsets)])),
            item_key=np.concatenate([np.zeros(self.groups, np.int64), listed.item_key]),
        )
        self.by_key = listed.item_key.argsort()
        self.sorted_keys = listed.item_key[self.by_key]

        every = np.arange(self.groups + bags.size)
        new = ranker.peek(
            self.questions, every, np.array([len(every)]), np.zeros(1), Traces.fresh(1)
        )
        context = torch.from_numpy(new.features)[:, E:]
        self.of_item = array((context[self.groups :] - context[self.group]) @ ranker.from_context)
        self.of_question = self.of_item + array(ranker.model.embed(bags) @ ranker.from_key)
        self.difficulty = new.difficulty[self.groups :]

    def ask(self, state: State | None, inputs: Known, chosen: ndarray) -> Prediction:
        """See `Model.ask_each`. One row of `chosen` may serve all students."""
        ranker = self.ranker
        traces = traces_of(state, len(chosen))
        students = len(traces.summary)
        student, met = self._met(traces)

        # Each student's rows: one for each set of skills, and then one for each question met.
        sizes = self.groups + np.bincount(student, minlength=students)
        starts = offsets_of(sizes)[:-1]
        rows_met = np.arange(len(met)) + (student + 1) * self.groups
        asked = np.arange(sizes.sum()) - starts.repeat(sizes)
        asked[rows_met] = self.groups + met
        row = starts[:, None] + self.group  # [students, questions]
        row[student, met] = rows_met

        time = np.resize(array(inputs["time"]), students)
        found = ranker.peek(self.questions, asked, sizes, time, traces)
        evidence, context = torch.from_numpy(found.features).split_with_sizes([E, C], 1)
        of_history = torch.addmm(ranker.hidden_bias, context, ranker.from_context).numpy()
        if state:
            of_history += (state[LAST_KEY] @ ranker.from_last_key).numpy().repeat(sizes, 0)
        of_history[rows_met] -= self.of_item[met]  # these rows have it already
        wide_evidence = F.pad(evidence, (0, 1 + -(E + 1) % LANES))
        of_rows = (of_history, wide_evidence.numpy(), (evidence @ ranker.mixing).numpy())

        chosen = chosen.repeat(students // len(chosen), 0)
        weights = (ranker.to_terms, ranker.terms_bias, ranker.most_gain)
        ability = torch.from_numpy(
            ranking.abilities(chosen, row, of_rows, self.of_question, *weights)
        )
        difficulty = torch.from_numpy(self.difficulty[chosen])
        return Prediction(ability - difficulty, (), ability, difficulty)

    def _met(self, traces: Traces) -> tuple[ndarray, ndarray]:
        """The students and the questions whose item they have met, in the students' order."""
        student, slot = traces.directory[..., KEY].nonzero()
        keys = traces.directory[student, slot, KEY]
        first = self.sorted_keys.searchsorted(keys, "left")
        stop = self.sorted_keys.searchsorted(keys, "right")
        return student.repeat(stop - first), self.by_key[spans(first, stop)]


def ranker_for(asker: Asker) -> PracticeRanker | None:
    """None unless the model is one that it serves, and it proves equal to `ask`."""
    model = asker.model
    if not isinstance(model, PracticeIRT) or not model.monotone:
        return None
    problem = proof.problem_with(lambda: _prove(PracticeRanker(model), asker))
    if problem:
        _log.warning(f"The ranking kernel is not used, as {problem}. `ask` serves instead.")
        return None
    return PracticeRanker(model)


@torch.inference_mode()
def _prove(ranker: PracticeRanker, asker: Asker) -> None:
    model = asker.model
    log = example_log(model.vocabulary, inputs_of(model), lengths=[6, 60])
    batch = sequences_for(model, log).batch(Part.of(log))
    listing = Listing(ranker, batch.questions, batch.inputs)
    for state in None, model(batch).state:
        time = batch.inputs["stamp"][batch.offsets[1 : 3 if state else 2] - 1] + 5000
        inputs = {"time": time, "item_key": batch.inputs["item_key"]}
        expected = of_chosen(asker.ask(batch.questions, state, inputs), batch.question[None])
        found = listing.ask(state, inputs, array(batch.question[None]))
        proof.require_same_prediction(found, expected)


def _widened(values: Tensor) -> Tensor:
    """With zeros, to a whole number of vectors."""
    return F.pad(values.detach(), (0, -values.shape[-1] % LANES))
