"""BKT's likelihood and filter in Numba."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.runtime.simd import (
    LANES,
    above,
    get,
    load,
    log,
    sigmoid,
    splat,
    store,
    total,
    vectors,
)

NAMES = ("init", "learn", "guess", "slip", "forget")
GAP = np.float32(1e-3)  # guess + slip stays this far below 1
FLOOR = np.float32(1e-30)  # no state is ever ruled out for good, and no number is denormal


class Chains(NamedTuple):
    """A chain is one student's answers on one skill. LANES chains of like length form a block."""

    skill: ndarray  # [chains]
    student: ndarray
    copies: ndarray  # [1, chains]: how many alike chains it stands for
    starts: ndarray  # [blocks + 1], into `signs`
    signs: ndarray  # [steps, LANES]: 1 for right, -1 for wrong, 0 past a chain's end


@kernel
def _stretch(logit: Any, low: Any, high: Any) -> Any:
    """A parameter, its derivative by the logit, and its derivative by `high`."""
    share = sigmoid(logit)
    return low + (high - low) * share, (high - low) * share * (1 - share), share


@kernel
def _slip(logit: Any, guess: Any, bounds: ndarray) -> Any:
    """Slip, its derivative by the logit, and its derivative by guess."""
    room = 1 - GAP - guess
    lowered = above(splat(bounds[3, 1]), room)
    slip, by_logit, by_high = _stretch(
        logit, bounds[3, 0], lowered * room + (1 - lowered) * bounds[3, 1]
    )
    return slip, by_logit, 0 - lowered * by_high


@kernel
def _observe(known: Any, unknown: Any, a: Any, b: Any, learn: Any, forget: Any) -> Any:
    """One answer, of chance `a` if known and `b` if not: its chance, the posterior, the next prior.

    Both states are carried, because 1 − known would round a small chance of ignorance to zero.
    """
    chance = known * a + unknown * b
    scale = 1 / chance
    was, was_not = known * a * scale, unknown * b * scale
    known = was * (1 - forget) + was_not * learn
    return chance, scale, was, was_not, known, was_not * (1 - learn) + was * forget + FLOOR


@kernel
def likelihood(
    offset: ndarray, slope: ndarray, parts: ndarray, bounds: ndarray, chains: Chains
) -> tuple[float, ndarray, ndarray, ndarray]:
    """The log-likelihood, and its gradients by offset, slope [skills, 5] and parts [students, 5].

    The five derivatives of mastery are carried forward, so there is no backward pass.
    """
    d_offset, d_slope, d_parts = (
        np.zeros(offset.shape),
        np.zeros(slope.shape),
        np.zeros(parts.shape),
    )
    z, summed, zero = vectors(5), 0.0, splat(0)
    z[:] = 0
    for block in range(len(chains.starts) - 1):
        first = block * LANES
        lanes = min(LANES, len(chains.skill) - first)
        for lane in range(lanes):
            k, s = np.uint64(chains.skill[first + lane]), np.uint64(chains.student[first + lane])
            for p in range(5):
                z[p, lane] = offset[k, p] + slope[k, p] * parts[s, p]
        known, by_init, _ = _stretch(get(z, 0), bounds[0, 0], bounds[0, 1])
        learn, by_learn, _ = _stretch(get(z, 1), bounds[1, 0], bounds[1, 1])
        guess, by_guess, _ = _stretch(get(z, 2), bounds[2, 0], bounds[2, 1])
        slip, by_slip, slip_by_guess = _slip(get(z, 3), guess, bounds)
        forget, by_forget, _ = _stretch(get(z, 4), bounds[4, 0], bounds[4, 1])
        unknown, count = 1 - known, load(chains.copies, 0, first)
        m0, m1, m2, m3, m4 = splat(1), zero, zero, zero, zero  # d known / d parameter
        g0, g1, g2, g3, g4 = zero, zero, zero, zero, zero  # d log-likelihood / d parameter
        product = splat(1)
        for t in range(chains.starts[block], chains.starts[block + 1]):
            sign = get(chains.signs, t)
            right, wrong = above(sign, zero), above(zero, sign)
            a = right * (1 - slip) + wrong * slip + (1 - right - wrong)
            b = right * guess + wrong * (1 - guess) + (1 - right - wrong)
            chance, scale, was, was_not, new, new_not = _observe(
                known, unknown, a, b, learn, forget
            )
            pull, stay = (a - b) * scale, (1 - learn - forget) * scale * scale
            g0, g1, g4 = g0 + pull * m0, g1 + pull * m1, g4 + pull * m4
            g2 += pull * m2 + sign * unknown * scale
            g3 += pull * m3 - sign * known * scale
            carry, doubt = stay * a * b, stay * sign * known * unknown
            m0, m1, m4 = carry * m0 + FLOOR, carry * m1 + was_not, carry * m4 - was
            m2, m3 = carry * m2 - doubt * a, carry * m3 - doubt * b
            known, unknown, product = new, new_not, product * chance
            if t % 4 == 0:  # before four chances of at least 1e-6 can underflow
                summed, product = summed + total(count * log(product)), splat(1)
        summed += total(count * log(product))
        store(z, 0, 0, count * g0 * by_init), store(z, 1, 0, count * g1 * by_learn)
        store(z, 2, 0, count * (g2 + g3 * slip_by_guess) * by_guess)
        store(z, 3, 0, count * g3 * by_slip), store(z, 4, 0, count * g4 * by_forget)
        for lane in range(lanes):
            k, s = np.uint64(chains.skill[first + lane]), np.uint64(chains.student[first + lane])
            for p in range(5):
                d_offset[k, p] += z[p, lane]
                d_slope[k, p] += z[p, lane] * parts[s, p]
                d_parts[s, p] += z[p, lane] * slope[k, p]
    return summed, d_offset, d_slope, d_parts


@kernel
def _parameters(offset: ndarray, slope: ndarray, nodes: ndarray, j: int, bounds: ndarray) -> Any:
    """One skill's five parameters, for the candidate students from j on."""
    init = _stretch(offset[0] + slope[0] * load(nodes, 0, j), bounds[0, 0], bounds[0, 1])[0]
    learn = _stretch(offset[1] + slope[1] * load(nodes, 1, j), bounds[1, 0], bounds[1, 1])[0]
    guess = _stretch(offset[2] + slope[2] * load(nodes, 2, j), bounds[2, 0], bounds[2, 1])[0]
    slip = _slip(offset[3] + slope[3] * load(nodes, 3, j), guess, bounds)[0]
    forget = _stretch(offset[4] + slope[4] * load(nodes, 4, j), bounds[4, 0], bounds[4, 1])[0]
    return init, learn, guess, slip, forget


@kernel
def parameters(offset: ndarray, bounds: ndarray) -> ndarray:
    """Each skill's parameters for a student whose parts are zero: [5, skills]."""
    found, logits = np.empty((5, len(offset)), np.float32), np.ascontiguousarray(offset.T)
    zeros, ones = np.zeros(5, np.float32), np.ones(5, np.float32)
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
    (offsets, question, correct), (tag, share, own, bounds_of) = steps, bags
    found, size = np.zeros((3, len(question)), np.float32), beliefs.shape[1]
    after = np.empty((1, size), np.float32)
    for s in range(len(offsets) - 1):
        unknown_of, own_nodes = unknowns[s], nodes[s % len(nodes)]
        for t in range(offsets[s], offsets[s + 1]):
            after[:], summed, y = 0, np.float32(0), correct[t]
            for at in range(bounds_of[question[t]], bounds_of[question[t] + 1]):
                k, right, wrong, mastery = tag[at], splat(0), splat(0), splat(0)
                met = unknown_of[k, 0] > 0
                for j in range(0, size, LANES):
                    init, learn, guess, slip, forget = _parameters(
                        offset[k], slope[k], own_nodes, j, bounds
                    )
                    unknown, belief = (
                        load(unknown_of, k, j) if met else 1 - init,
                        load(beliefs, s, j),
                    )
                    known = above(splat(1), unknown) * (1 - unknown)
                    right += belief * (known * (1 - slip) + unknown * guess)
                    wrong += belief * (known * slip + unknown * (1 - guess))
                    mastery += belief * known
                    if learns and own[at]:
                        a, b = (1 - slip, guess) if y else (slip, 1 - guess)
                        seen = _observe(known, unknown, a, b, learn, forget)
                        store(unknown_of, k, j, seen[5])
                        # One answer is one piece of evidence, shared among its skills.
                        store(after, 0, j, load(after, 0, j) + belief * seen[0] + FLOOR)
                        summed += total(belief * seen[0])
                found[0, t] += share[at] * total(right)
                found[1, t] += share[at] * total(wrong)
                found[2, t] += share[at] * total(mastery)
            if summed > 0:
                for j in range(0, size, LANES):
                    store(beliefs, s, j, load(after, 0, j) / summed)
    return found
