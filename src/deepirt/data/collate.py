"""The kernels that gather a batch from a log."""

from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel

Table = tuple[ndarray, ndarray, ndarray, ndarray]  # the fields of a `TagTable`


@kernel
def distinct(keys: ndarray, places: ndarray) -> ndarray:
    """Replaces keys by their places among the distinct ones, which it returns.

    `places` is -1 throughout, before and after: the cost follows the batch, not the vocabulary.
    """
    found = np.empty(len(keys), keys.dtype)
    count = 0
    for t, key in enumerate(keys):
        if places[key] < 0:
            places[key] = count
            found[count] = key
            count += 1
        keys[t] = places[key]
    for key in found[:count]:
        places[key] = -1
    return found[:count]


@kernel
def _bags(keys: ndarray, table: Table, tags: int) -> Any:
    """The bags of `keys`, each of which is 2 × question + correct."""
    all_tags, all_shares, all_own, bounds = table
    offsets = np.zeros(len(keys) + 1, np.int64)
    for b, key in enumerate(keys):
        offsets[b + 1] = offsets[b] + bounds[key // 2 + 1] - bounds[key // 2]
    tag = np.empty(offsets[-1], np.int64)
    share = np.empty(offsets[-1], np.float32)
    own = np.empty(offsets[-1], np.bool_)
    for b, key in enumerate(keys):
        for at in range(offsets[b], offsets[b + 1]):
            entry = bounds[key // 2] + at - offsets[b]
            tag[at] = all_tags[entry] + key % 2 * tags
            share[at] = all_shares[entry]
            own[at] = all_own[entry]
    return tag, share, own, offsets


@kernel
def collate(
    starts: ndarray,
    stops: ndarray,
    asked: ndarray,
    results: ndarray,
    codes: ndarray,
    table: Table,
    tags: int,
    places: ndarray,
) -> Any:
    """The three fields of `Arrays`, and each of the batch's questions' row in `table`."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for s in range(len(starts)):  # loops, as Numba takes seconds to compile array expressions
        offsets[s + 1] = offsets[s] + stops[s] - starts[s]
    question = np.empty(offsets[-1], np.int64)
    correct = np.empty(offsets[-1], np.float32)
    for s in range(len(starts)):
        for t in range(offsets[s], offsets[s + 1]):
            source = starts[s] + t - offsets[s]
            question[t] = codes[asked[source]]
            correct[t] = results[source]
    found = distinct(question, places)
    questions = _bags(2 * found, table, tags)
    # Answers are found among the batch's questions, which unlike the whole table are in cache.
    answer = np.empty(len(question), np.int64)
    for t in range(len(question)):
        answer[t] = 2 * question[t] + np.int64(correct[t])
    answer_places = np.full(2 * len(found), -1, np.int32)
    answers = _bags(distinct(answer, answer_places), questions, tags)
    return (offsets, question, answer, correct), questions, answers, found
