"""The history features in plain torch: one step of one student.

No branch depends on a tensor's value, so a trace of one step holds for every step.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from deepirt.ops.history import layout
from deepirt.ops.history.layout import LONGEST_PACE, MEDIUM_RATE

ITEM, SKILL, OVERALL = 1, 2, 3  # a slot's scope, or 0 if it is blank


class Step(NamedTuple):
    """One question with its answer, as in `Questions` and `Steps`. All but the tags are [1]."""

    tags: Tensor  # the question's own, without stand-ins
    item_key: Tensor
    time: Tensor
    correct: Tensor
    stamp: Tensor
    duration: Tensor


class Trace(NamedTuple):
    """What a student has done on an item, on a skill, or overall. Each is [traces]."""

    last: Tensor
    second_last: Tensor
    fast: Tensor
    medium: Tensor
    slow: Tensor
    first_sights: Tensor
    rating: Tensor
    wins: Tensor
    fails: Tensor  # counted downward
    streak: Tensor
    step: Tensor
    stamp: Tensor
    run: Tensor
    density: Tensor
    last_difficulty: Tensor
    mean_difficulty: Tensor
    information: Tensor


class Summary(NamedTuple):
    """What belongs to the student as a whole. Each is [1]."""

    steps: Tensor
    first_stamp: Tensor
    last_stamp: Tensor
    last_gap: Tensor
    second_last_gap: Tensor
    pace: Tensor
    last_duration: Tensor
    mean_duration: Tensor
    novelty: Tensor
    last_answers: Tensor
    session: Tensor


class History(NamedTuple):
    """One student's state, in float64. Zeros stand for a new student, however many slots."""

    summary: Tensor  # [1, cells], of a `Summary`
    directory: Tensor  # [1, slots, 2]: each slot's scope and key
    slots: Tensor  # [1, slots, cells], of a `Trace`

    @staticmethod
    def fresh() -> "History":
        return History(
            torch.zeros(1, len(Summary._fields), dtype=torch.float64),
            torch.zeros(1, 1, 2, dtype=torch.float64),
            torch.zeros(1, 1, len(Trace._fields), dtype=torch.float64),
        )


class Stepped(NamedTuple):
    features: Tensor  # [1, F] float32, NaN where unknown
    difficulty: Tensor  # [1] float32
    history: History  # after the answer


def reference_step(step: Step, usual: Tensor, items: int, history: History) -> Stepped:
    """`follow` for one answer. `usual` is one fold's: [tags + 1, 3]."""
    skills = step.tags[step.tags > items]
    found = _of_question(step.tags, usual, items)
    difficulty = found["difficulty"]

    # The traces that this step reads and writes: the item's, the overall one, and each skill's.
    scope = torch.cat([torch.tensor([ITEM, OVERALL]), torch.full_like(skills, SKILL)])
    key = torch.cat([step.item_key, torch.tensor([0]), skills])
    wanted = torch.stack([scope, key], 1).double()  # [traces, 2]
    directory = history.directory[0]
    slots = history.slots[0]
    is_match = (wanted[:, None] == directory).all(2)  # [traces, slots]
    cells = slots[is_match.int().argmax(1)]
    trace = Trace(*cells.where(is_match.any(1, keepdim=True), 0).unbind(1))
    summary = Summary(*history.summary.unbind(1))

    found |= _of_student(summary, step.time)
    found |= _by_scope(_of_traces(trace, summary.steps, step.time), _attempts(trace) > 0)
    for run, name in enumerate(["second_try", "third_try", "fourth_try"], 1):
        found[name] = (found["item_run"] == run).double()
    plain = torch.cat([found[name] for name in layout.FEATURES]).float()[None]  # [1, F]
    logged = plain.sign() * plain.abs().log1p()
    features = logged.where(torch.from_numpy(layout.IS_LOGGED > 0), plain)

    is_new = _attempts(trace)[:1] == 0
    written = torch.stack(_trace_after(trace, step, summary.steps, difficulty, is_new), 1)
    is_stored = (scope != ITEM) | (key != 0)  # a question may have no item
    is_kept = ~is_match.any(0) & (directory[:, 0] > 0)
    after = History(
        torch.stack(_summary_after(summary, step, found["answers"], is_new), 1),
        torch.cat([directory[is_kept], wanted[is_stored]])[None],
        torch.cat([slots[is_kept], written[is_stored]])[None],
    )
    return Stepped(features, difficulty.float(), after)


def reference_standardize(features: Tensor, center: Tensor, scale: Tensor) -> Tensor:
    z = (features - center) * scale
    return z.where(~z.isnan(), 0).clip(-layout.CLIP, layout.CLIP)


def _of_question(tags: Tensor, usual: Tensor, items: int) -> dict[str, Tensor]:
    is_skill = tags > items
    skills = is_skill.sum()
    summed = usual[tags[is_skill], layout.DIFFICULTY].double().sum()
    of_any = usual[:1, layout.DIFFICULTY].double()
    of_skills = (summed / skills).where(skills > 0, of_any)
    item = (tags * ~is_skill).sum()  # 0 if training never met it
    difficulty, answers, crowd = usual[item[None]].double().unbind(1)
    return {
        "difficulty": difficulty.where(item > 0, of_skills),
        "skill_difficulty": of_skills,
        "answers": answers.clip(max=layout.MANY_ANSWERS).where(item > 0, 0),
        "crowd": crowd.where(item > 0, 0),
    }


def _of_student(summary: Summary, time: Tensor) -> dict[str, Tensor]:
    has_answered = summary.steps > 0
    found = summary._asdict()
    for name in "last_gap", "second_last_gap", "pace", "last_duration", "mean_duration":
        found[name] = found[name].where(has_answered, torch.nan)
    is_back = _elapsed(summary.last_stamp, time) >= LONGEST_PACE
    found["session"] = summary.session.where(~is_back, 0)
    found["age"] = _elapsed(summary.first_stamp, time).where(has_answered, 0)
    return found


def _of_traces(trace: Trace, steps: Tensor, time: Tensor) -> dict[str, Tensor]:
    between = steps - trace.step - 1
    return trace._asdict() | {
        "attempts": _attempts(trace),
        "seen": torch.ones_like(between),
        "steps_since": between,
        "seconds_since": _elapsed(trace.stamp, time),
        "run": trace.run.where(between == 0, 0),
        "density": _density(trace, steps),
    }


def _by_scope(of_traces: dict[str, Tensor], is_met: Tensor) -> dict[str, Tensor]:
    """A trace with no attempts gives zeros, and the skills' traces are averaged."""
    names = layout.TRACE_EVIDENCE + layout.TRACE_CONTEXT
    table = torch.stack([of_traces[name] for name in names]).where(is_met, 0)  # [names, traces]
    skills = torch.ones_like(table[0, 2:]).sum().clip(min=1)
    scopes = {
        "item": table[:, 0],
        "overall": table[:, 1],
        "skill": table[:, 2:].sum(1) / skills,
    }
    found = {}
    for scope, values in scopes.items():
        for name, value in zip(names, values.split(1), strict=True):
            found[f"{scope}_{name}"] = value
    return found


def _trace_after(
    trace: Trace, step: Step, steps: Tensor, difficulty: Tensor, is_new: Tensor
) -> Trace:
    each = torch.ones_like(trace.last)
    correct = step.correct.double()
    sign = 2 * correct - 1
    chance = 1 / (1 + difficulty.exp())
    residual = correct - chance
    at_first_sight = _toward(trace.first_sights, residual, MEDIUM_RATE)
    information = trace.information + layout.INFORMATION_SHARE * chance * (1 - chance)
    expected = 1 / (1 + (difficulty - trace.rating).exp())
    return Trace(
        last=each * sign,
        second_last=trace.last,
        fast=_toward(trace.fast, residual, layout.FAST_RATE),
        medium=_toward(trace.medium, residual, MEDIUM_RATE),
        slow=_toward(trace.slow, residual, layout.SLOW_RATE),
        first_sights=at_first_sight.where(is_new, trace.first_sights),
        rating=trace.rating + (correct - expected) / (1 + information),
        wins=trace.wins + correct,
        fails=trace.fails - (1 - correct),
        streak=trace.streak.where(trace.streak * sign > 0, 0) + sign,
        step=each * steps,
        stamp=each * step.stamp,
        run=trace.run.where(steps - trace.step == 1, 0) + 1,
        density=_density(trace, steps) + 1,
        last_difficulty=each * difficulty,
        mean_difficulty=_toward(trace.mean_difficulty, difficulty, _rate(_attempts(trace))),
        information=information,
    )


def _summary_after(summary: Summary, step: Step, answers: Tensor, is_new: Tensor) -> Summary:
    has_answered = summary.steps > 0
    rate = _rate(summary.steps)
    gap = _elapsed(summary.last_stamp, step.stamp).where(has_answered, torch.nan)
    duration = _elapsed(torch.zeros_like(gap), step.duration.double())
    pace = summary.pace.where(has_answered, torch.nan)
    mean_duration = summary.mean_duration.where(has_answered, torch.nan)
    return Summary(
        steps=summary.steps + 1,
        first_stamp=summary.first_stamp.where(has_answered, step.stamp),
        last_stamp=step.stamp,
        last_gap=gap,
        second_last_gap=summary.last_gap.where(has_answered, torch.nan),
        pace=_toward_log(pace, gap, rate),
        last_duration=duration,
        mean_duration=_toward_log(mean_duration, duration, rate),
        novelty=_toward(summary.novelty, is_new.double(), rate),
        last_answers=answers,
        session=summary.session.where(~(gap >= LONGEST_PACE), 0) + 1,  # an unknown gap is no break
    )


def _attempts(trace: Trace) -> Tensor:
    return trace.wins - trace.fails


def _density(trace: Trace, steps: Tensor) -> Tensor:
    return trace.density * layout.DENSITY_DECAY ** (steps - trace.step)


def _elapsed(earlier: Tensor, later: Tensor) -> Tensor:
    """NaN if either is unknown. A clock that was set back gives 0."""
    seconds = later - earlier
    return seconds.where(~(seconds < 0), 0)


def _rate(count: Tensor) -> Tensor:
    """Of an average that is plain for its first values, and then moves."""
    return (1 / (count + 1)).clip(min=MEDIUM_RATE)


def _toward(average: Tensor, value: Tensor, rate: Tensor | float) -> Tensor:
    return average + rate * (value - average)


def _toward_log(average: Tensor, seconds: Tensor, rate: Tensor) -> Tensor:
    """It passes over unknown seconds."""
    value = seconds.clip(max=LONGEST_PACE).log1p()
    moved = value.where(average.isnan(), _toward(average, value, rate))
    return average.where(seconds.isnan(), moved)
