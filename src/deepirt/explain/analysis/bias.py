"""Items that are harder for one group at equal ability: the Mantel–Haenszel test.

Each group is compared with everyone else (Holland and Thayer, 1988). An item is flagged in the
ETS's category C, and only if it also passes the control of false flags.
"""

import numpy as np
import pandas as pd
from numpy import ndarray

from deepirt.explain.analysis.answers import Responses
from deepirt.explain.analysis.significance import ONE_SIDED, discoveries, ratio

LEVELS = 12  # of ability, within which students count as equal
LEAST_STUDENTS = 10  # of the group, on the item
# Log odds ratios: 1.5 and 1 on the ETS's delta scale.
LARGE = 1.5 / 2.35
NEGLIGIBLE = 1 / 2.35


def harder_for(first: Responses, ability: ndarray, group: ndarray) -> pd.DataFrame:
    """A row for each biased item and group, with its share `right` and the `others`' at its level.

    `ability` and `group` are by student; a group of -1 is none.
    """
    edges = np.quantile(ability, np.arange(1, LEVELS) / LEVELS)
    level = edges.searchsorted(ability)
    tries = pd.DataFrame(
        {
            "item": first.item,
            "level": level[first.student],
            "group": group[first.student],
            "right": first.correct,
            "tries": 1.0,
        }
    )
    own = tries[tries["group"] >= 0].groupby(["item", "level", "group"]).sum()
    everyone = own.groupby(["item", "level"]).transform("sum")
    others = everyone - own
    is_compared = others["tries"] > 0
    own = own[is_compared]
    others = others[is_compared]
    everyone = everyone[is_compared]

    size = everyone["tries"]
    share = everyone["right"] / size
    terms = own.assign(
        shortfall=own["tries"] * share - own["right"],
        variance=own["tries"] * others["tries"] * share * (1 - share) / (size - 1),
        against=others["right"] * (own["tries"] - own["right"]) / size,
        favour=own["right"] * (others["tries"] - others["right"]) / size,
        others=own["tries"] * others["right"] / others["tries"],
    )
    sums = terms.groupby(["item", "group"]).sum()
    sums = sums[sums["tries"] >= LEAST_STUDENTS]

    z = ratio(sums["shortfall"] - 0.5, np.sqrt(sums["variance"]))  # with continuity correction
    log_odds = np.log((sums["against"] + 0.25) / (sums["favour"] + 0.25))
    error = ratio(log_odds, z)  # Miettinen's
    is_large = (log_odds >= LARGE) & (log_odds - ONE_SIDED * error > NEGLIGIBLE)
    biased = sums[is_large & discoveries(np.asarray(z))]
    return biased[["right", "others"]].div(biased["tries"], axis=0).reset_index()
