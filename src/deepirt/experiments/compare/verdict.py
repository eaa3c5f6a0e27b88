"""The comparison in words: which model is best and how sure that is, and what was left out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from deepirt.errors import DeepIRTError
from deepirt.experiments.compare.across import Across
from deepirt.experiments.compare.measures import AUC, LOSS, listed, p_clause
from deepirt.experiments.compare.rankings import Pair, Ranking
from deepirt.experiments.compare.statistics import LEVEL


def verdicts(rankings: Sequence[Ranking], across: Across | None) -> list[str]:
    """The one over all data sets first, then those on test students, then the rest."""
    contests = [ranking for ranking in rankings if ranking.pairs]
    contests.sort(key=lambda ranking: ranking.part != "test")
    found = [_over_data_sets(across)] if across else []
    found += [_on_one(ranking) for ranking in contests]
    return found or ["No two models were scored on the same answers, so none is called best."]


def _on_one(ranking: Ranking) -> str:
    score = ranking.score
    best = ranking.groups[0]
    rivals = [pair for pair in ranking.pairs if pair.first is best]
    unsettled = [pair for pair in rivals if not pair.judged[score].differs]
    figure = f"{ranking.on} {score.title} {score.text(best.mean(score.name))}"
    if unsettled:
        names = listed([pair.second.marked for pair in unsettled])
        opening = f"{best.marked} leads ({figure}), but is not surely better than {names}"
        closest = unsettled[0]
    else:
        opening = f"{best.marked} is best ({figure}), by more than chance explains"
        closest = rivals[0]
    sentences = [f"On {ranking.data}, {opening}: {_lead(ranking, closest)}."]

    if unsettled and closest.gaps[score].t_test() < LEVEL:
        sentences.append(_why_the_t_test_is_surer(ranking, closest))
    runs = closest.gaps[score].runs
    if runs is None:
        sentences.append("Each has one run, so the luck of the seed is not counted.")
    elif unsettled and runs.freedom < 3:
        sentences.append("So few runs settle little; add folds or seeds.")
    least_loss = min(ranking.groups, key=lambda group: group.mean(LOSS.name))
    if least_loss is not best and score == AUC:
        sentences.append(f"By loss, {least_loss.marked} leads.")
    return " ".join(sentences)


def _lead(ranking: Ranking, pair: Pair) -> str:
    score = ranking.score
    gap = pair.judged[score]
    lead = f"its lead over {pair.second.marked} is {score.gap_text(abs(gap.value), '')}"
    if np.isnan(gap.p):
        return f"{lead}, on too few students to test"
    low, high = sorted([score.sign * gap.low, score.sign * gap.high])
    interval = f"{score.gap_text(low)} to {score.gap_text(high)}"
    return f"{lead} (95% interval {interval}, {p_clause(gap.p)})"


def _why_the_t_test_is_surer(ranking: Ranking, pair: Pair) -> str:
    if pair.gaps[ranking.score].p_value() < LEVEL:
        return f"It would pass alone, but not as one of {len(ranking.pairs)} pairs tested."
    return "The lead holds from run to run, but other students might reverse it."


def _over_data_sets(across: Across) -> str:
    best = across.ranks.index[0]
    mean_ranks = across.ranks.mean(axis=1)
    tied = list(mean_ranks.index[mean_ranks == mean_ranks.iloc[0]])
    start = f"Over {across.ranks.shape[1]} data sets, by {across.on} AUC,"
    rank = f"mean rank {mean_ranks.iloc[0]:.2f} of {len(mean_ranks)}"
    if len(tied) > 1:
        return f"{start} {listed(tied)} tie for first ({rank})."
    unsettled = [model for model in across.p_values if model not in across.beaten]
    if not unsettled:
        sureness = p_clause(max(across.p_values.values()))
        return f"{start} {best} is best ({rank}), by more than chance explains ({sureness})."
    return (
        f"{start} {best} ranks first ({rank}), but they do not show that it would beat "
        f"{listed(unsettled)} on others ({p_clause(across.p_values[unsettled[0]])})."
    )


def left_out(rankings: Sequence[Ranking], across: Across | None) -> list[str]:
    """Each model that is missing from a pairing, with the way to include it."""
    by_data = defaultdict(list)
    for ranking in rankings:
        by_data[ranking.data].append(ranking)
    notes = []
    for own in by_data.values():
        on_test = [ranking for ranking in own if ranking.part == "test"]
        on_validation = [ranking for ranking in own if ranking.part == "val"]
        notes += _on_other_answers(on_test) + _on_other_answers(on_validation)
        notes += _without_test_scores(on_test, on_validation)
    for model, lacking in across.missing.items() if across else ():
        notes.append(
            f"{model} is left out of the ranks over data sets. To include it, train it on "
            f"{listed(lacking)} too, on the same split as the others."
        )
    return notes


def _on_other_answers(rankings: list[Ranking]) -> list[str]:
    """`rankings` are those of one data set and part, the largest first."""
    if len(rankings) < 2:
        return []
    main = rankings[0]
    models = {group.label for group in main.groups}
    notes = []
    for ranking in rankings[1:]:
        strangers = [group for group in ranking.groups if group.label not in models]
        if not strangers:  # the same models under another split, as in a sweep over data.split
            continue
        theirs = strangers[0].split
        wanted = [f"{key}={x}" for key, x in main.groups[0].split.items() if x != theirs[key]]
        names = listed([group.label for group in strangers])
        notes.append(
            f"{names} on {main.data}: left out of the pairing with {listed(sorted(models))}, for "
            "being scored on different answers. To be included, train with "
            f"{' '.join(wanted) or 'the same files for test and validation'}."
        )
    if notes and not main.pairs:
        raise DeepIRTError(f"No two of these can be paired. {notes[0]}")
    return notes


def _without_test_scores(on_test: list[Ranking], on_validation: list[Ranking]) -> list[str]:
    tested = {group.model for ranking in on_test for group in ranking.groups}
    validated = [group.model for ranking in on_validation for group in ranking.groups]
    untested = [model for model in dict.fromkeys(validated) if model not in tested]
    if not tested or not untested:
        return []
    return [
        f"{listed(untested)} on {on_test[0].data}: left out of the pairing on test students, for "
        "having validation scores only. To be included, run the command that its search printed, "
        "or cross-validate it with score_test=true."
    ]
