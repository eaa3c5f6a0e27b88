"""The history pass against its definitions, and the properties that models build on."""

import numpy as np
import pytest
import torch

from deepirt.ops import history
from deepirt.ops.history import Questions, Steps, Traces, cpu, layout
from deepirt.ops.history.reference import History, Step, reference_step
from history_definitions import defined_features

ITEMS = 6
TAGS = 10
EVIDENCE = slice(len(layout.EVIDENCE))
CONTEXT = slice(len(layout.EVIDENCE), None)


def example(seed, lengths=(45, 1, 12)):
    """Known and unseen items, none or several skills, and times that are missing or run back."""
    rng = np.random.default_rng(seed)
    bags = [[1, 7], [2, 7, 8], [3], [4, 8, 9, 10], [5, 9], [6, 10], [1, 2, 7], [8], [3, 4, 9]]
    own = [[True] * len(bag) for bag in bags]
    own[6] = [False, False, True]
    own[8] = [False] * 3
    keys = rng.integers(-(2**62), 2**62, len(bags))
    keys[7] = 0
    bounds = np.cumsum([0, *map(len, bags)])
    questions = Questions(np.concatenate(bags), np.concatenate(own), bounds, keys)

    size = sum(lengths)
    question = rng.integers(len(bags), size=size).repeat(rng.choice([1, 1, 1, 2, 5], size))[:size]
    stamp = 1.6e9 + np.cumsum(rng.choice([0, 7, 40, 900, 90_000, -30], size))
    duration = rng.choice([np.nan, -1, 3, 20, 4000], size).astype(np.float32)
    stamp[rng.random(size) < [0, 0.1, 1][seed % 3]] = np.nan
    steps = Steps(
        offsets=np.cumsum([0, *lengths]),
        question=question,
        fold=rng.integers(2, size=len(lengths), dtype=np.int8).repeat(lengths),
        time=stamp - rng.choice([0, 5], size),
        correct=rng.integers(2, size=size).astype(np.float32),
        stamp=stamp,
        duration=duration,
    )
    usual = rng.normal(0, 2, (2, TAGS + 1, 3)).astype(np.float32)
    usual[..., layout.ANSWERS] = rng.integers(200, size=(2, TAGS + 1))
    return steps, questions, usual


def features_of(steps, questions, usual):
    fresh = Traces.fresh(len(steps.offsets) - 1)
    return history.follow(steps, questions, usual, ITEMS, fresh).features


@pytest.mark.parametrize("seed", range(9))
def test_the_kernel_gives_the_features_as_defined(seed):
    steps, questions, usual = example(seed)
    expected = defined_features(steps, questions, usual, ITEMS)
    np.testing.assert_allclose(features_of(steps, questions, usual), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_reference_gives_the_features_as_defined(seed):
    steps, questions, usual = example(seed, lengths=[60])
    of_fold = torch.from_numpy(usual[steps.fold[0]])
    state = History.fresh()
    features = []
    for t, question in enumerate(steps.question):
        bag = slice(questions.offsets[question], questions.offsets[question + 1])
        tags = questions.tag[bag][questions.own[bag]]
        columns = [questions.item_key[steps.question], *steps[3:]]
        step = Step(torch.tensor(tags), *(torch.tensor(column[t : t + 1]) for column in columns))
        row, _, state = reference_step(step, of_fold, ITEMS, state)
        features.append(row)
    expected = defined_features(steps, questions, usual, ITEMS)
    np.testing.assert_allclose(torch.cat(features), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("in_place", [False, True])
def test_single_steps_and_peeks_equal_the_whole_pass(in_place):
    steps, questions, usual = example(0, lengths=[60])
    whole = features_of(steps, questions, usual)
    traces = Traces.fresh(1)
    for t in range(60):
        one = Steps(np.arange(2), *(column[t : t + 1] for column in steps[1:]))
        before = traces.copy(traces.slots.shape[1])
        peeked = history.peek(one, questions, usual, ITEMS, traces)
        found = history.follow(one, questions, usual, ITEMS, traces)
        np.testing.assert_array_equal(peeked.features[0], whole[t])
        np.testing.assert_array_equal(found.features[0], whole[t])
        np.testing.assert_equal(tuple(traces), tuple(before))
        traces = history.take_in(one, questions, usual, ITEMS, traces) if in_place else found.traces
    assert traces.trimmed().slots.shape[1] == 8 + 4  # the items and skills met


@pytest.mark.parametrize("seed", range(6))
def test_a_right_answer_lowers_no_evidence_and_changes_no_context(seed):
    steps, questions, usual = example(seed, lengths=[60])
    before = features_of(steps, questions, usual)
    for t in np.flatnonzero(steps.correct[:-1] == 0):
        correct = steps.correct.copy()
        correct[t] = 1
        after = features_of(steps._replace(correct=correct), questions, usual)
        np.testing.assert_array_equal(after[: t + 1], before[: t + 1])
        np.testing.assert_array_equal(after[:, CONTEXT], before[:, CONTEXT])
        rise = after[:, EVIDENCE] - before[:, EVIDENCE]
        assert rise.min() > -1e-6
        assert rise.max() > 1


def test_a_long_history_beside_short_ones_keeps_every_item_apart():
    """Its items share buckets, and the slots of all the students together are a large array."""
    items = 1000
    keys = np.random.default_rng(0).integers(-(2**62), 2**62, items)
    bags = np.ones(items, np.int64), np.zeros(items, bool), np.arange(items + 1)
    question = np.concatenate([np.arange(items), np.arange(items), np.zeros(20, np.int64)])
    steps, _, usual = example(0, lengths=[2 * items] + [1] * 20)
    found = features_of(steps._replace(question=question), Questions(*bags, keys), usual)
    last = found[:, layout.FEATURES.index("item_last")]
    np.testing.assert_array_equal(last[items : 2 * items], 2 * steps.correct[:items] - 1)
    assert not last[:items].any()
    assert not last[2 * items :].any()


def test_no_step_sees_its_own_stamp_or_duration():
    steps, questions, usual = example(0, lengths=[30])
    before = features_of(steps, questions, usual)
    for t in range(29):
        is_late = np.arange(30) >= t
        duration = np.where(is_late, np.float32(55), steps.duration)
        changed = steps._replace(stamp=steps.stamp + 50 * is_late, duration=duration)
        after = features_of(changed, questions, usual)
        np.testing.assert_array_equal(after[: t + 1], before[: t + 1])
        assert not np.array_equal(after[t + 1], before[t + 1], equal_nan=True)


def test_standardized_features_are_bounded_and_typical_where_unknown():
    features = np.resize(np.float32([np.nan, 3, 1e9, -1e9]), (len(layout.FEATURES), 4)).T.copy()
    ones = np.ones(len(layout.FEATURES), np.float32)
    cpu.standardize(features, ones, ones / 2)
    assert (features.T == [0, 1, layout.CLIP, -layout.CLIP]).all()
