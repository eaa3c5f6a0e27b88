"""From the hidden units to the ability, a few questions at a time, within the first-level cache."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.matmul import SET, product
from deepirt.ops.runtime.simd import (
    LANES,
    get,
    larger,
    matrix,
    prefetch,
    put,
    sigmoid,
    splat,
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
    """[students, asked]. Every array is contiguous, and a whole number of vectors wide.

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
    # Each array is taken as a run of vectors, which `get` reads with no check of a row's end.
    of_history, evidence, mixed = of_rows
    students, asked = chosen.shape
    H = of_questions.shape[1] // LANES
    E = evidence.shape[1] // LANES
    M = mixed.shape[1] // LANES
    hidden = matrix(BLOCK, H * LANES)
    terms = matrix(BLOCK, (E + 2 * M) * LANES)
    found = np.empty((students, asked), np.float32)
    for s in range(students):
        for first in range(0, asked, BLOCK):
            size = min(BLOCK, asked - first)
            for n in range(size):
                question = chosen[s, first + n]
                own = row[s, question]
                for j in range(H):
                    summed = get(of_history, own * H + j) + get(of_questions, question * H + j)
                    put(hidden, n * H + j, larger(summed, splat(0)))
            product(terms[:size], hidden[:size], to_terms, SET)

            for n in range(size):
                if first + BLOCK + n < asked:
                    prefetch(of_questions, chosen[s, first + BLOCK + n])
                own = row[s, chosen[s, first + n]]
                at = n * (E + 2 * M)
                summed = splat(0)
                for j in range(E):
                    gain = sigmoid(get(terms, at + j) + get(terms_bias, j)) * get(most_gain, j)
                    summed += gain * get(evidence, own * E + j)
                for j in range(E, E + M):
                    gain = sigmoid(get(terms, at + j) + get(terms_bias, j)) * get(most_gain, j)
                    bias = get(terms, at + M + j) + get(terms_bias, M + j)
                    summed += gain * tanh(get(mixed, own * M + j - E) + bias)
                offset = terms[n, E * LANES - 1] + terms_bias[0, E * LANES - 1]
                found[s, first + n] = total(summed) + offset
    return found
