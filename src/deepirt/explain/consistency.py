"""Section 5.2 of the paper: do predictions move the way the answers point, and do they waver?"""

import numpy as np
import pandas as pd

from deepirt.data.log import Log
from deepirt.data.splits import Part
from deepirt.inference.committee import Committee
from deepirt.inference.knowledge import Probes
from deepirt.inference.scores import sigmoid

STUDENTS, STEPS, SKILLS = 300, 60, 40  # the sample
NOISE = 1e-6  # a smaller change of probability is float32's rounding, and no move


def consistency(committee: Committee, log: Log, part: Part) -> pd.DataFrame:
    """Wrong way: the chance falls after a right answer or rises after a wrong one."""
    part = part.sample(STUDENTS)
    part = Part(part.start, part.start, np.minimum(part.stop, part.start + STEPS))
    every, data = Probes(committee), committee.encode(log)
    practice = every.membership(log)[log.question[part.answers()]].sum(0)
    probes = Probes(
        committee, [every.skills[k] for k in np.argsort(-practice, kind="stable")[:SKILLS]]
    )
    member, same, other = probes.membership(log), [], []
    for chunk in part.chunks(1 << 30, committee.students_at_once):
        before = probes.ask(committee.fresh())["p_correct"]
        for step, outputs, states in committee.walk(data, chunk):
            sign, after = 2.0 * log.correct[step.scored] - 1, probes.ask(states)["p_correct"]
            again = committee.advance(data, Part(step.scored, step.scored, step.stop), states)[0]
            same.append(sign * (sigmoid(again.logit) - sigmoid(outputs.logit)))
            moves = sign[:, None] * (after - before[: len(after)])
            other.append(moves[member[log.question[step.scored]].toarray() == 0])
            before = after
    rows = []
    for name, found in ("the question just answered", same), ("other skills", other):
        if len(moves := np.concatenate(found)):
            figures = (moves < -NOISE).mean(), abs(moves).mean(), np.sqrt(np.square(moves).mean())
            rows.append((name, len(moves), *figures))
    return pd.DataFrame(
        rows, columns=["prediction for", "moves", "wrong_way", "mean_change", "rms_change"]
    )
