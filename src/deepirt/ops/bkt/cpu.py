"""BKT's likelihood and filter in Numba."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.bkt.chains import Chains
from deepirt.ops.bkt.formulas import (
    FLOOR,
    FORGET,
    GUESS,
    INIT,
    LEARN,
    SLIP,
    ByParameter,
    Stretched,
    observe,
    stretch,
)
from deepirt.ops.runtime.simd import (
    LANES,
    above,
    among,
    clear,
    get,
    load,
    log,
    matrix,
    put,
    splat,
    store,
    total,
    vectors,
)


class Likelihood(NamedTuple):
    value: float  # its log
    d_offset: ndarray  # [skills, 5]
    d_slope: ndarray  # [skills, 5]
    d_parts: ndarray  # [students, P]


@kernel
def likelihood(
    offset: ndarray, slope: ndarray, parts: ndarray, bounds: ndarray, chains: Chains
) -> Likelihood:
    """The log-likelihood, and its gradients by offset, slope [skills, 5] and parts [students, P].

    Students have parts of the first P parameters, and the other parts are zero.
    """
    student, copies, counts, blocks, starts, signs = chains
    individual = parts.shape[1]
    d_offset = np.zeros(offset.shape)
    d_slope = np.zeros(slope.shape)
    d_parts = np.zeros(parts.shape)
    # For one skill, [parameter, chain]: its students' parts, and the gradients by those.
    own = matrix(5, LANES * np.diff(blocks).max())
    clear(own)
    d_own = matrix(5, own.shape[1])
    by_offset = vectors(5)  # its own gradients, lane by lane
    by_slope = vectors(5)
    summed = 0.0
    first = 0
    for k in range(len(blocks) - 1):
        students = student[first : first + counts[k]]
        for p in range(individual):
            for at, s in enumerate(students):
                own[p, at] = parts[s, p]
        clear(by_offset)
        clear(by_slope)
        for block in range(blocks[k], blocks[k + 1]):
            j = (block - blocks[k]) * LANES
            logits = ByParameter(
                offset[k, INIT] + slope[k, INIT] * load(own, INIT, j),
                offset[k, LEARN] + slope[k, LEARN] * load(own, LEARN, j),
                offset[k, GUESS] + slope[k, GUESS] * load(own, GUESS, j),
                offset[k, SLIP] + slope[k, SLIP] * load(own, SLIP, j),
                offset[k, FORGET] + slope[k, FORGET] * load(own, FORGET, j),
            )
            count = load(copies, 0, first + j) * among(j, len(students))
            steps = range(starts[block], starts[block + 1])
            value, gradients = _block(stretch(logits, bounds), count, signs, steps)
            summed += value
            for p in range(5):
                put(by_offset, p, get(by_offset, p) + gradients[p])
                put(by_slope, p, get(by_slope, p) + gradients[p] * load(own, p, j))
                store(d_own, p, j, gradients[p] * slope[k, p])
        for p in range(individual):
            for at, s in enumerate(students):
                d_parts[s, p] += d_own[p, at]
        first += len(students)
        for p in range(5):
            d_offset[k, p] = total(get(by_offset, p))
            d_slope[k, p] = total(get(by_slope, p))
    return Likelihood(summed, d_offset, d_slope, d_parts)


@kernel
def _block(
    stretched: Stretched, copies: Any, signs: ndarray, steps: range
) -> tuple[float, ByParameter]:
    """The log-likelihood of a block's chains, and its gradient by each chain's logits.

    The five derivatives of mastery are carried forward, so there is no backward pass.
    """
    known, learn, guess, slip, forget = stretched.values
    unknown = 1 - known
    zero = splat(0)
    by_init = splat(1)  # the derivatives of `known`
    by_learn = by_guess = by_slip = by_forget = zero
    d_init = d_learn = d_guess = d_slip = d_forget = zero  # those of the log-likelihood
    product = splat(1)
    summed = 0.0
    for t in steps:
        sign = get(signs, t)
        right = above(sign, zero)
        wrong = above(zero, sign)
        ended = 1 - right - wrong
        if_known = right * (1 - slip) + wrong * slip + ended
        if_unknown = right * guess + wrong * (1 - guess) + ended
        seen = observe(known, unknown, if_known, if_unknown, learn, forget)

        d_known = (if_known - if_unknown) * seen.scale
        d_init += d_known * by_init
        d_learn += d_known * by_learn
        d_guess += d_known * by_guess + sign * unknown * seen.scale
        d_slip += d_known * by_slip - sign * known * seen.scale
        d_forget += d_known * by_forget

        stay = (1 - learn - forget) * seen.scale * seen.scale
        carry = stay * if_known * if_unknown  # the next `known`'s derivative by this one
        doubt = stay * sign * known * unknown
        by_init = carry * by_init + FLOOR
        by_learn = carry * by_learn + seen.was_unknown
        by_guess = carry * by_guess - doubt * if_known
        by_slip = carry * by_slip - doubt * if_unknown
        by_forget = carry * by_forget - seen.was_known

        known = seen.known
        unknown = seen.unknown
        product *= seen.chance
        if (steps.stop - t) % 6 == 1:  # at the end, and before chances of 1e-6 can underflow
            summed += total(copies * log(product))
            product = splat(1)

    by_logit = stretched.by_logit
    d_guess += d_slip * stretched.slip_by_guess
    gradients = ByParameter(
        copies * d_init * by_logit.init,
        copies * d_learn * by_logit.learn,
        copies * d_guess * by_logit.guess,
        copies * d_slip * by_logit.slip,
        copies * d_forget * by_logit.forget,
    )
    return summed, gradients


@kernel
def _parameters(offset: ndarray, slope: ndarray, nodes: ndarray, j: int, bounds: ndarray) -> Any:
    """One skill's five parameters, for the candidate students from j on."""
    logits = ByParameter(
        offset[INIT] + slope[INIT] * load(nodes, INIT, j),
        offset[LEARN] + slope[LEARN] * load(nodes, LEARN, j),
        offset[GUESS] + slope[GUESS] * load(nodes, GUESS, j),
        offset[SLIP] + slope[SLIP] * load(nodes, SLIP, j),
        offset[FORGET] + slope[FORGET] * load(nodes, FORGET, j),
    )
    return stretch(logits, bounds).values


@kernel
def parameters(offset: ndarray, bounds: ndarray) -> ndarray:
    """Each skill's parameters for a student whose parts are zero: [5, skills]."""
    found = np.empty((5, len(offset)), np.float32)
    logits = np.ascontiguousarray(offset.T)
    zeros = np.zeros(5, np.float32)
    ones = np.ones(5, np.float32)
    for j in range(0, len(offset), LANES):
        for p, value in enumerate(_parameters(zeros, ones, logits, j, bounds)):
            store(found, p, j, value)
    return found


@kernel
def follow(
    offset: ndarray,
    slope: ndarray,
    nodes: ndarray,
    bounds: ndarray,
    steps: tuple[ndarray, ndarray, ndarray],
    bags: tuple[ndarray, ndarray, ndarray, ndarray],
    unknowns: ndarray,
    beliefs: ndarray,
    learns: bool,
) -> ndarray:
    """Before each step, the chances of a right answer, a wrong one, and mastery: [3, steps].

    A student is a weighted set of candidates, `nodes` [1 or students, 5, P]. If `learns`, each
    answer updates their weights, `beliefs` [students, P], and `unknowns` [students, tags, P], in
    which 0 marks a skill not yet met.
    """
    offsets, question, correct = steps
    tag, share, own, bag_offsets = bags
    candidates = beliefs.shape[1]
    found = np.zeros((3, len(question)), np.float32)
    posterior = np.empty((1, candidates), np.float32)
    for s in range(len(offsets) - 1):
        own_unknowns = unknowns[s]
        own_nodes = nodes[s % len(nodes)]
        for t in range(offsets[s], offsets[s + 1]):
            posterior[:] = 0
            evidence = np.float32(0)
            for at in range(bag_offsets[question[t]], bag_offsets[question[t] + 1]):
                k = tag[at]
                met = own_unknowns[k, 0] > 0
                right = wrong = mastery = splat(0)
                for j in range(0, candidates, LANES):
                    values = _parameters(offset[k], slope[k], own_nodes, j, bounds)
                    init, learn, guess, slip, forget = values
                    unknown = load(own_unknowns, k, j) if met else 1 - init
                    belief = load(beliefs, s, j)
                    known = above(splat(1), unknown) * (1 - unknown)  # never below 0
                    right += belief * (known * (1 - slip) + unknown * guess)
                    wrong += belief * (known * slip + unknown * (1 - guess))
                    mastery += belief * known
                    if learns and own[at]:
                        if_known = 1 - slip if correct[t] else slip
                        if_unknown = guess if correct[t] else 1 - guess
                        seen = observe(known, unknown, if_known, if_unknown, learn, forget)
                        store(own_unknowns, k, j, seen.unknown)
                        # One answer is one piece of evidence, shared among its skills.
                        store(posterior, 0, j, load(posterior, 0, j) + belief * seen.chance + FLOOR)
                        evidence += total(belief * seen.chance)
                found[0, t] += share[at] * total(right)
                found[1, t] += share[at] * total(wrong)
                found[2, t] += share[at] * total(mastery)
            if evidence > 0:
                for j in range(0, candidates, LANES):
                    store(beliefs, s, j, load(posterior, 0, j) / evidence)
    return found
