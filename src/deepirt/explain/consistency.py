"""Section 5.2 of the paper: do predictions move the way the answers point, and do they waver?"""

import numpy as np
import pandas as pd

from deepirt.data.parts import Part
from deepirt.explain.probed import Probed
from deepirt.inference.ensemble import States
from deepirt.inference.scores import sigmoid

# The sample: the first answers of some students, and the skills practised most in them.
STUDENTS = 300
STEPS = 60
SKILLS = 40
MOST_WORK = 4_000_000  # which takes fewer students of a slow model, or where skills have many items
NOISE = 1e-6  # a smaller change of probability is float32's rounding, and no move


def consistency(probed: Probed, part: Part) -> pd.DataFrame:
    """How an answer moves the chance for the same question, and for other skills.

    A move is positive if it goes the way that the answer points: up after a right answer, or down
    after a wrong one. But a failed try can teach, so `reversed` is the stricter test: the share
    of moves in which a right answer leaves a lower chance than a wrong one would have.
    """
    ensemble = probed.ensemble
    log = probed.log
    part = part.sample(STUDENTS)
    part = Part(part.start, part.start, np.minimum(part.stop, part.start + STEPS))
    data = probed.data
    opposite = data._replace(members=[each.with_results(1 - log.correct) for each in data.members])
    practice = probed.practises[log.question[part.answers()]].sum(0)
    commonest = np.argsort(-practice, kind="stable")[:SKILLS]
    probes = probed.probes.only(commonest)
    practises = probed.practises[:, commonest]  # [questions, skills]
    part = part.sample(max(1, MOST_WORK // (STEPS * probed.work(probes.size, steps=3))))

    same_question = []
    other_skills = []
    margins = []  # of the real answer over its opposite
    for chunk in part.chunks(1 << 30, ensemble.students_at_once):
        earlier = ensemble.fresh()
        before = probes.ask(earlier)["p_correct"]  # [students, skills]
        for step, predicted, states in ensemble.walk(data, chunk):
            direction = 2.0 * log.correct[step.scored] - 1
            question = Part(step.scored, step.scored, step.stop)
            again = _chance(probed, question, states)
            same_question.append(direction * (again - sigmoid(predicted.logit)))

            otherwise = ensemble.advance(opposite, step, earlier.at(slice(len(step)))).states
            instead = _chance(probed, question, otherwise)
            margins.append(direction * (again - instead))
            earlier = states

            after = probes.ask(states)["p_correct"]
            moves = direction[:, None] * (after - before[: len(after)])
            not_practised = practises[log.question[step.scored]].toarray() == 0
            other_skills.append(moves[not_practised])
            before = after

    rows = []
    for name, found in (
        ("the question just answered", same_question),
        ("other skills", other_skills),
    ):
        moves = np.concatenate(found)
        if len(moves):
            rows.append(
                {
                    "prediction for": name,
                    "moves": len(moves),
                    "wrong_way": (moves < -NOISE).mean(),
                    "mean_change": abs(moves).mean(),
                    "rms_change": np.sqrt(np.square(moves).mean()),
                }
            )
    rows[0]["reversed"] = (np.concatenate(margins) < -NOISE).mean()
    return pd.DataFrame(rows)


def _chance(probed: Probed, question: Part, states: States) -> np.ndarray:
    outputs, _ = probed.ensemble.advance(probed.data, question, states, needs_state=False)
    return sigmoid(outputs.logit)
