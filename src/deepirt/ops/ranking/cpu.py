"""From the hidden units to the ability, a few questions at a time, within the first-level cache."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.matmul import SET, product
from deepirt.ops.runtime.simd import (
    AHEAD,
    LANES,
    larger,
    load,
    matrix,
    prefetch,
    sigmoid,
    splat,
    store,
    tanh,
    total,
)

BLOCK = 32  # questions


@kernel
def abilities(
    chosen: ndarray,
    row: ndarray,
    of_rows: tuple[ndarray, ndarray, ndarray],
    of_questions: ndarray,
    to_terms: ndarray,
    terms_bias: ndarray,
    most_gain: ndarray,
) -> ndarray:
    """[students, asked]. Every width is a whole number of vectors.

    Args:
        chosen: [students, asked], the questions that each is asked.
        row: [students, questions], each pair's row of `of_rows`.
        of_rows: The history's part of the hidden units [rows, H], the evidence [rows, E], and
            the evidence as mixed [rows, M].
        of_questions: Each question's part of the hidden units, [questions, H].
        to_terms: [H, E + 2 M]. The terms are the gains of the evidence and of its mixes, and the
            mixes' biases. The last of the E is no gain, but the offset.
        terms_bias: [1, E + 2 M].
        most_gain: [1, E + M], and 0 for what is no gain.
    """
    of_history, evidence, mixed = of_rows
    students, asked = chosen.shape
    E = evidence.shape[1]
    M = mixed.shape[1]
    hidden = matrix(BLOCK, of_questions.shape[1])
    terms = matrix(BLOCK, E + 2 * M)
    found = np.empty((students, asked), np.float32)
    for s in range(students):
        for first in range(0, asked, BLOCK):
            size = min(BLOCK, asked - first)
            for n in range(size):
                if first + n + AHEAD < asked:
                    prefetch(of_questions, chosen[s, first + n + AHEAD])
                question = chosen[s, first + n]
                own = row[s, question]
                for j in range(0, hidden.shape[1], LANES):
                    summed = load(of_history, own, j) + load(of_questions, question, j)
                    store(hidden, n, j, larger(summed, splat(0)))
            product(terms[:size], hidden[:size], to_terms, SET)

            for n in range(size):
                own = row[s, chosen[s, first + n]]
                summed = splat(0)
                for j in range(0, E, LANES):
                    gain = sigmoid(load(terms, n, j) + load(terms_bias, 0, j))
                    summed += gain * load(most_gain, 0, j) * load(evidence, own, j)
                for j in range(0, M, LANES):
                    gain = sigmoid(load(terms, n, E + j) + load(terms_bias, 0, E + j))
                    bias = load(terms, n, E + M + j) + load(terms_bias, 0, E + M + j)
                    summed += gain * load(most_gain, 0, E + j) * tanh(load(mixed, own, j) + bias)
                found[s, first + n] = total(summed) + terms[n, E - 1] + terms_bias[0, E - 1]
    return found
