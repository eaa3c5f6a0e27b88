"""The history features in Numba: one pass, in which each step reads its traces and then writes."""

import numpy as np
from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.history.layout import (
    ANSWERS,
    CLIP,
    CROWD,
    DENSITY_DECAY,
    DIFFICULTY,
    EVIDENCE,
    FAST_RATE,
    FEATURES,
    INFORMATION_SHARE,
    IS_LOGGED,
    LONGEST_PACE,
    MANY_ANSWERS,
    MEDIUM_RATE,
    SLOW_RATE,
    STUDENT_CONTEXT,
    TRACE_CONTEXT,
    TRACE_EVIDENCE,
)
from deepirt.ops.runtime.simd import LANES, larger, load, log, splat, store

# The cells of a trace. The first are its evidence, in the layout's order.
LAST, SECOND_LAST, FAST, MEDIUM, SLOW, FIRST_SIGHTS, RATING, WINS, FAILS, STREAK = range(10)
STEP, STAMP, RUN, DENSITY, LAST_DIFFICULTY, MEAN_DIFFICULTY, INFORMATION = range(10, 17)
TRACE_CELLS = 17
# A student's summary is their overall trace, their own context in the layout's order, and more.
LAST_GAP, SECOND_LAST_GAP, PACE, LAST_DURATION, MEAN_DURATION, NOVELTY = range(17, 23)
LAST_ANSWERS, SESSION, FIRST_STAMP, MET, HEADS = range(23, 28)
BUCKETS = 128
SUMMARY_CELLS = HEADS + BUCKETS

ITEM, SKILL, OVERALL = range(3)
KEY, NEXT = range(2)  # the columns of a student's directory

# Where the groups of columns start, and how wide a trace's are.
_EVIDENCE_WIDTH = len(TRACE_EVIDENCE)
_CONTEXT_WIDTH = len(TRACE_CONTEXT)
_CONTEXT = len(EVIDENCE)
_STUDENT = FEATURES.index(STUDENT_CONTEXT[0])
_QUESTION = FEATURES.index("difficulty")
_ITEM_RUN = FEATURES.index("item_run")
_WIDTH = len(FEATURES)
_DECAYED = DENSITY_DECAY ** np.arange(256)  # by the steps since; the last is as good as 0

Arrays = tuple[ndarray, ...]


@kernel
def follow(
    steps: Arrays, questions: Arrays, usual: ndarray, items: int, state: Arrays, learns: bool
) -> tuple[ndarray, ndarray]:
    """Each step's features [steps, F] and difficulty [steps]. See `deepirt.ops.history.follow`."""
    offsets, question, fold, time, correct, stamp, duration = steps
    tag, own, bounds, item_key = questions
    summaries, directories, traces = state
    features = np.zeros((len(question), _WIDTH), np.float32)
    difficulty = np.empty(len(question), np.float32)
    for s in range(len(offsets) - 1):
        summary = summaries[s]
        directory = directories[s]
        for t in range(offsets[s], offsets[s + 1]):
            row = features[t]
            step = _attempts(summary)
            first = bounds[question[t]]
            stop = bounds[question[t] + 1]
            skills = _read_usual(tag[first:stop], own[first:stop], usual[fold[t]], items, row)
            difficulty[t] = row[_QUESTION]
            _read_student(summary, time[t], row)
            _read_trace(summary, step, time[t], OVERALL, 1.0, row)

            # The item's trace is found by its key, and a skill's by its tag.
            is_new = True
            for entry in range(first - 1, stop):
                if entry < first:
                    key = item_key[question[t]]
                elif own[entry] and tag[entry] > items:
                    key = tag[entry]
                else:
                    continue
                slot = _find(summary, directory, key, learns) if key else -1
                if slot < 0:
                    continue
                trace = traces[s, slot]
                if entry < first:
                    is_new = _attempts(trace) == 0
                    _read_trace(trace, step, time[t], ITEM, 1.0, row)
                else:
                    _read_trace(trace, step, time[t], SKILL, 1 / skills, row)
                if learns:
                    _write_trace(trace, step, stamp[t], correct[t], difficulty[t], is_new)
            for run in range(1, 4):
                row[_QUESTION + 3 + run] = row[_ITEM_RUN] == run

            if learns:
                _write_student(summary, stamp[t], duration[t], row[_QUESTION + 2], is_new)
                _write_trace(summary, step, stamp[t], correct[t], difficulty[t], is_new)
    _take_logs(features)
    return features, difficulty


@kernel
def _attempts(trace: ndarray) -> float:
    attempts: float = trace[WINS] - trace[FAILS]  # fails count downward
    return attempts


@kernel
def _find(summary: ndarray, directory: ndarray, key: int, adds: bool) -> int:
    """The slot of a key's trace, or −1. Keys are chained by bucket, so that a state can grow
    without moving them. A link is a slot + 1, and 0 ends a chain."""
    head = HEADS + key % BUCKETS
    link = int(summary[head])
    while link and directory[link - 1, KEY] != key:
        link = directory[link - 1, NEXT]
    if link or not adds:
        return link - 1
    slot = int(summary[MET])
    directory[slot, KEY] = key
    directory[slot, NEXT] = summary[head]
    summary[head] = slot + 1
    summary[MET] = slot + 1
    return slot


@kernel
def _read_usual(tags: ndarray, own: ndarray, usual: ndarray, items: int, row: ndarray) -> int:
    """Writes what training found of a question, and returns how many known skills it has."""
    item = 0
    skills = 0
    summed = 0.0
    for entry in range(len(tags)):
        if own[entry] and tags[entry] <= items:
            item = tags[entry]
        elif own[entry]:
            skills += 1
            summed += usual[tags[entry], DIFFICULTY]
    of_skills = summed / skills if skills else usual[0, DIFFICULTY]
    row[_QUESTION] = usual[item, DIFFICULTY] if item else of_skills
    row[_QUESTION + 1] = of_skills
    if item:
        row[_QUESTION + 2] = min(usual[item, ANSWERS], MANY_ANSWERS)
        row[_QUESTION + 3] = usual[item, CROWD]
    return skills


@kernel
def _elapsed(earlier: float, later: float) -> float:
    """NaN if either is unknown. A clock that was set back gives 0."""
    seconds = later - earlier
    return 0.0 if seconds < 0 else seconds


@kernel
def _read_trace(
    trace: ndarray, step: float, time: float, scope: int, share: float, row: ndarray
) -> None:
    attempts = _attempts(trace)
    if not attempts:
        return
    for cell in range(_EVIDENCE_WIDTH):
        row[scope * _EVIDENCE_WIDTH + cell] += share * trace[cell]
    between = step - trace[STEP] - 1
    at = _CONTEXT + scope * _CONTEXT_WIDTH
    row[at] += share * attempts
    row[at + 1] += share
    row[at + 2] += share * between
    row[at + 3] += share * _elapsed(trace[STAMP], time)
    row[at + 4] += share * trace[RUN] * (between == 0)
    row[at + 5] += share * _density(trace, step)
    row[at + 6] += share * trace[LAST_DIFFICULTY]
    row[at + 7] += share * trace[MEAN_DIFFICULTY]


@kernel
def _density(trace: ndarray, step: float) -> float:
    density: float = trace[DENSITY] * _DECAYED[min(int(step - trace[STEP]), len(_DECAYED) - 1)]
    return density


@kernel
def _write_trace(
    trace: ndarray, step: float, stamp: float, correct: float, difficulty: float, is_new: bool
) -> None:
    attempts = _attempts(trace)
    sign = 2 * correct - 1
    usual = 1 / (1 + np.exp(difficulty))
    residual = correct - usual
    trace[SECOND_LAST] = trace[LAST]
    trace[LAST] = sign
    trace[FAST] += FAST_RATE * (residual - trace[FAST])
    trace[MEDIUM] += MEDIUM_RATE * (residual - trace[MEDIUM])
    trace[SLOW] += SLOW_RATE * (residual - trace[SLOW])
    if is_new:
        trace[FIRST_SIGHTS] += MEDIUM_RATE * (residual - trace[FIRST_SIGHTS])
    # An Elo step. Its size is at most 1 and depends on no result, which keeps it evidence.
    trace[INFORMATION] += INFORMATION_SHARE * usual * (1 - usual)
    expected = 1 / (1 + np.exp(difficulty - trace[RATING]))
    trace[RATING] += (correct - expected) / (1 + trace[INFORMATION])
    trace[WINS] += correct
    trace[FAILS] -= 1 - correct
    trace[STREAK] = trace[STREAK] + sign if trace[STREAK] * sign > 0 else sign

    trace[RUN] = trace[RUN] + 1 if step - trace[STEP] == 1 else 1
    trace[DENSITY] = _density(trace, step) + 1
    trace[LAST_DIFFICULTY] = difficulty
    trace[MEAN_DIFFICULTY] += _rate(attempts) * (difficulty - trace[MEAN_DIFFICULTY])
    trace[STEP] = step
    trace[STAMP] = stamp


@kernel
def _rate(count: float) -> float:
    """Of an average that is plain for its first values, and then moves."""
    return max(1 / (count + 1), MEDIUM_RATE)


@kernel
def _read_student(summary: ndarray, time: float, row: ndarray) -> None:
    if not _attempts(summary):
        row[_STUDENT : _STUDENT + 5] = np.nan  # no gap or duration is known yet
        return
    for cell in range(LAST_GAP, FIRST_STAMP):
        row[_STUDENT + cell - LAST_GAP] = summary[cell]
    if time - summary[STAMP] >= LONGEST_PACE:
        row[_STUDENT + SESSION - LAST_GAP] = 0
    row[_QUESTION - 1] = _elapsed(summary[FIRST_STAMP], time)


@kernel
def _write_student(
    summary: ndarray, stamp: float, duration: float, answers: float, is_new: bool
) -> None:
    attempts = _attempts(summary)
    if not attempts:
        summary[LAST_GAP:NOVELTY] = np.nan
        summary[STAMP] = np.nan
        summary[FIRST_STAMP] = stamp
    gap = _elapsed(summary[STAMP], stamp)
    duration = _elapsed(0.0, duration)
    summary[SECOND_LAST_GAP] = summary[LAST_GAP]
    summary[LAST_GAP] = gap
    summary[LAST_DURATION] = duration
    summary[PACE] = _toward_log(summary[PACE], gap, _rate(attempts))
    summary[MEAN_DURATION] = _toward_log(summary[MEAN_DURATION], duration, _rate(attempts))
    summary[NOVELTY] += _rate(attempts) * (is_new - summary[NOVELTY])
    summary[LAST_ANSWERS] = answers
    summary[SESSION] = 1 if gap >= LONGEST_PACE else summary[SESSION] + 1


@kernel
def _toward_log(average: float, seconds: float, rate: float) -> float:
    if np.isnan(seconds):
        return average
    value: float = np.log(1 + min(seconds, LONGEST_PACE))
    return value if np.isnan(average) else average + rate * (value - average)


@kernel
def _take_logs(features: ndarray) -> None:
    is_logged = IS_LOGGED.copy()  # vectors cannot be loaded from a constant
    for t in range(len(features)):
        for j in range(0, _WIDTH, LANES):
            x = load(features, t, j)
            logged = log(1 + larger(x, splat(0))) - log(1 + larger(0 - x, splat(0)))
            chosen = load(is_logged, 0, j)
            store(features, t, j, chosen * logged + (1 - chosen) * x)


@kernel
def standardize(features: ndarray, center: ndarray, scale: ndarray) -> None:
    """In place: (x − center) × scale, clipped, and 0 where x is unknown. Both are [F]."""
    clip = np.float32(CLIP)
    for t in range(len(features)):
        for j in range(_WIDTH):
            z = (features[t, j] - center[j]) * scale[j]
            z = np.float32(0) if np.isnan(z) else z
            features[t, j] = min(max(z, -clip), clip)


@kernel
def slots_needed(steps: Arrays, questions: Arrays, items: int, summaries: ndarray) -> int:
    """At least as many traces as any student will have after these steps."""
    offsets, question = steps[:2]
    tag, own, bounds, item_key = questions
    traces = np.ones(len(item_key), np.int64)  # that each question writes, at most
    for q in range(len(traces)):
        for entry in range(bounds[q], bounds[q + 1]):
            traces[q] += own[entry] and tag[entry] > items
    in_batch = traces.sum()
    most = 0
    for s in range(len(offsets) - 1):
        written = 0
        for t in range(offsets[s], offsets[s + 1]):
            written += traces[question[t]]
        most = max(most, int(summaries[s, MET]) + min(written, in_batch))
    return most
