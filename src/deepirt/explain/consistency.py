"""Section 5.2 of the paper: do predictions move the way the answers point, and do they waver?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.knowledge import Probes
from deepirt.inference.scores import sigmoid

# The sample: the first answers of some students, and the skills practised most in them.
STUDENTS = 300
STEPS = 60
SKILLS = 40
MOST_ASKED = 5_000_000  # questions in all, which takes fewer students where skills have many items
NOISE = 1e-6  # a smaller change of probability is float32's rounding, and no move


def consistency(ensemble: Ensemble, log: Log, part: Part) -> pd.DataFrame:
    """How an answer moves the chance for the same question, and for other skills.

    A move is positive if it goes the way that the answer points: up after a right answer, or down
    after a wrong one. But a failed try can teach, so `reversed` is the stricter test: the share
    of moves in which a right answer leaves a lower chance than a wrong one would have.
    """
    part = part.sample(STUDENTS)
    part = Part(part.start, part.start, np.minimum(part.stop, part.start + STEPS))
    data = ensemble.encode(log)
    opposite = ensemble.encode(replace(log, correct=1 - log.correct))
    probes = _commonest_skills(Probes(ensemble), log, part)
    part = part.sample(max(1, MOST_ASKED // (STEPS * probes.size)))
    practises = probes.membership(log)  # [questions, skills]

    same_question = []
    other_skills = []
    margins = []  # of the real answer over its opposite
    for chunk in part.chunks(1 << 30, ensemble.students_at_once):
        earlier = ensemble.fresh()
        before = probes.ask(earlier)["p_correct"]  # [students, skills]
        for step, predicted, states in ensemble.walk(data, chunk):
            direction = 2.0 * log.correct[step.scored] - 1
            question = Part(step.scored, step.scored, step.stop)
            again = sigmoid(ensemble.advance(data, question, states).outputs.logit)
            same_question.append(direction * (again - sigmoid(predicted.logit)))

            otherwise = ensemble.advance(opposite, step, earlier.at(slice(len(step)))).states
            instead = sigmoid(ensemble.advance(data, question, otherwise).outputs.logit)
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


def _commonest_skills(every: Probes, log: Log, part: Part) -> Probes:
    practice = every.membership(log)[log.question[part.answers()]].sum(0)
    return every.only(np.argsort(-practice, kind="stable")[:SKILLS])
