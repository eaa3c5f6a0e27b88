"""Yudelson's (2016) study on any log: do students or skills matter more in BKT?"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deepirt.data.log import Log, offsets_of, spans
from deepirt.data.splits import Part
from deepirt.errors import DeepIRTError
from deepirt.explain import figures
from deepirt.explain.page import write_page
from deepirt.explain.tables import write_csv
from deepirt.inference import scores
from deepirt.inference.tracer import Tracer
from deepirt.ops.bkt.chains import ChainSet
from deepirt.training import job
from deepirt.training.classical.bkt_sampler import POSTERIOR, WEIGHTS
from deepirt.training.task import STUDENTS

MODELS = ("bkt", "bkt_hbm", "ibkt", "ibkt_hbm", "ibkt_w", "ibkt_w2g")
MASTERY, FURTHER = 0.95, 30  # a chain that ends unmastered goes on with so many right answers


def run(configs: dict[str, dict[str, Any]], folder: Path, say: Callable[[str], None]) -> str:
    """Fits each model on all training students, writes the page, and returns the verdict."""
    log, parts, _ = [job.check(config) for config in configs.values()][-1]
    if not len(parts.test):
        raise DeepIRTError("The study needs held-out students. Raise data.test_fraction.")
    fits, practice, students, tracers = [_majority(log, parts)], [], {}, {}
    for name, config in configs.items():
        tracer = tracers[name] = job.run(config, folder / name)
        say(f"{name}: {tracer.metrics['fit_seconds']:.1f} s. {tracer.metrics.get('caveat', '')}")
        if (folder / name / STUDENTS).exists():
            students[name] = pd.read_parquet(folder / name / STUDENTS)
        own = np.zeros((len(parts.refit), 5))
        if name in students:
            own[:, :2] = students[name][["init_part", "learn_part"]]
        fits.append(_fit_row(tracer, log, parts.refit, own))
        practice.append({"model": name} | _practice(tracer, log, parts.refit, own))
    draws = {name: _posterior(folder / name) for name in ("ibkt_hbm", "ibkt_w", "ibkt_w2g")}
    tables = {
        "fit": pd.DataFrame(fits, dtype=object),
        "weights": pd.DataFrame(
            [
                {"model": m, "weight": w} | _interval(draws[m][w])
                for m in MODELS[-2:]
                for w in WEIGHTS
            ]
        ),
        "spreads": pd.DataFrame(
            [row for name, found in draws.items() for row in _spreads(name, found)]
        ),
        "students": pd.concat(students, names=["model"]).reset_index("model"),
        "membership": _membership(log, parts.refit, students["ibkt_w2g"]),
        "practice": pd.DataFrame(practice),
    }
    verdict = _verdict(tables["spreads"], tracers)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    write_page(
        folder / "report.html",
        "study.html",
        title=f"Students or skills? Individualized BKT on {tracers['bkt'].data['name']}",
        verdict=verdict,
        tables=tables,
        notes=[
            f"{name}: {t.metrics['caveat']}" for name, t in tracers.items() if "caveat" in t.metrics
        ],
        scatter=figures.embedded(figures.students(students), "png"),
        mixture={
            name: _interval(draws["ibkt_w2g"][name])
            for name in ("upper_share", "gap_init", "gap_learn")
        },
        sizes=[len(parts.refit), parts.refit.size, len(parts.test), parts.test.size],
        further=FURTHER,
    )
    return verdict


def _columns(where: str, found: dict[str, Any]) -> dict[str, Any]:
    return {f"{where} RMSE": found["rmse"], f"{where} accuracy": found["accuracy"]}


def _majority(log: Log, parts: Any) -> dict[str, Any]:
    """As on slide 11, it predicts the commoner training result with certainty."""
    usual, row = (
        parts.refit.take(log.correct).mean() >= 0.5,
        {"model": "majority class", "parameters": 0},
    )
    for where, part in ("training", parts.refit), ("held-out", parts.test):
        hits = float((part.take(log.correct) == usual).mean())
        row |= _columns(where, {"rmse": (1 - hits) ** 0.5, "accuracy": hits})
    return row | {"held-out AUC": 0.5}


def _fit_row(tracer: Tracer, log: Log, train: Part, own: np.ndarray) -> dict[str, Any]:
    model: Any = tracer.committee.models[0]
    (offsets, question, _, correct), bags, _ = tracer.committee.encode(log)[0].arrays(train)
    fitted = scores.score(model.follow_known(own, (offsets, question, correct), bags)[0], correct)
    size = model.count_parameters() + len(model.individual) * len(train)
    row = {"model": tracer.name, "parameters": size} | _columns("training", fitted)
    row |= _columns("held-out", tracer.metrics["test"]) | {
        "held-out AUC": tracer.metrics["test"]["auc"]
    }
    return row | {
        "R-hat": tracer.metrics.get("rhat"),
        "converged": "yes" if tracer.metrics["converged"] else "NO",
    }


def _practice(tracer: Tracer, log: Log, train: Part, own: np.ndarray) -> dict[str, Any]:
    """Slide 16: replays each student's answers on each skill until the model declares mastery."""
    model: Any = tracer.committee.models[0]
    tags = model.vocabulary.size
    chains = ChainSet(tracer.committee.encode(log)[0].arrays(train), tags)
    offsets, order = offsets_of(chains.length + FURTHER + 1), chains.chain.argsort(kind="stable")
    correct = np.ones(offsets[-1], np.float32)
    correct[spans(offsets[:-1], offsets[:-1] + chains.length)] = chains.sign[order] > 0
    bags = (
        np.arange(tags + 1),
        np.ones(tags + 1, "f4"),
        np.ones(tags + 1, bool),
        np.arange(tags + 2),
    )
    needed = np.empty(len(chains.skill))
    for group in np.array_split(np.arange(len(needed)), len(needed) * tags // 4_000_000 + 1):
        bounds = offsets[group[0] : group[-1] + 2]
        steps = (
            bounds - bounds[0],
            chains.skill[group].repeat(np.diff(bounds)),
            correct[bounds[0] : bounds[-1]],
        )
        mastery = model.follow_known(own[chains.student[group]], steps, bags)[3]
        reached = np.append(np.flatnonzero(mastery >= MASTERY), len(mastery))
        first = reached[reached.searchsorted(steps[0][:-1])]
        needed[group] = np.minimum(first, steps[0][1:] - 1) - steps[0][:-1]
    row = {
        "opportunities a skill": needed.mean(),
        "opportunities a student": needed.sum() / len(train),
    }
    row["never reached"] = (needed >= chains.length + FURTHER).mean()
    if "duration" in log.extras:
        seconds = pd.Series(train.take(log.extras["duration"])[chains.step], dtype=float)
        typical = seconds.groupby(chains.skill[chains.chain]).median().reindex(chains.skill)
        row["minutes a student"] = (
            (typical.fillna(seconds.median()) * needed).sum() / 60 / len(train)
        )
    return row


def _posterior(folder: Path) -> dict[str, np.ndarray]:
    with warnings.catch_warnings(action="ignore"):
        import xarray

    with xarray.open_dataset(folder / POSTERIOR, group="posterior") as posterior:
        return {
            str(k): x.to_numpy().ravel().astype(float)
            for k, x in posterior.data_vars.items()
            if x.ndim == 2
        }


def _interval(draws: np.ndarray) -> dict[str, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    return {"mean": draws.mean(), "low": low, "high": high}


def _spreads(model: str, draws: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    sides = {
        side: {p: draws[f"spread_{side}_{p}"] for p in ("init", "learn")}
        for side in ("student", "skill")
    }
    rows = []
    for own in sides.values():
        own["both"] = np.sqrt((own["init"] ** 2 + own["learn"] ** 2) / 2)
    for name in "init", "learn", "both":
        row: dict[str, Any] = {"model": model, "parameter": name}
        for side, own in sides.items():
            row |= zip(
                [f"{side}s", f"{side}s low", f"{side}s high"],
                _interval(own[name]).values(),
                strict=True,
            )
        rows.append(
            row | {"P(students vary more)": (sides["student"][name] > sides["skill"][name]).mean()}
        )
    return rows


def _verdict(spreads: pd.DataFrame, tracers: dict[str, Tracer]) -> str:
    sound = [
        name for name in ("ibkt_w", "ibkt_hbm", "ibkt_w2g") if tracers[name].metrics["converged"]
    ]
    if not sound:
        return "No verdict: the sampler did not converge. Raise model.fit.draws and model.fit.tune."
    row = spreads[(spreads["model"] == sound[0]) & (spreads["parameter"] == "both")].iloc[0]
    chance = row["P(students vary more)"]
    if 0.05 < chance < 0.95:
        answer = "This log does not settle whether students or skills matter more"
    else:
        answer = (
            "Students matter more than skills"
            if chance > 0.5
            else "Skills matter more than students"
        )
    return (
        f"{answer}: on the logit scale, students spread by {row['students']:.2f} and skills by "
        f"{row['skills']:.2f}. The probability that students vary more is {chance:.2f} "
        f"({sound[0]})."
    )


def _membership(log: Log, train: Part, students: pd.DataFrame) -> pd.DataFrame:
    """Slide 17: what tells the two groups of students apart."""
    answers, who = train.answers(), np.arange(len(train)).repeat(train.stop - train.start)
    problem = (
        log.extras["problem"].codes[answers] if "problem" in log.extras else log.question[answers]
    )
    measures = pd.DataFrame(
        {
            "answers": np.bincount(who),
            "share right": pd.Series(log.correct[answers]).groupby(who).mean(),
        }
    )
    measures["problems"] = pd.Series(problem).groupby(who).nunique()
    for part, name in ("duration", "seconds"), ("hints", "hints"), ("errors", "errors"):
        if part in log.extras:
            measures[name] = pd.Series(log.extras[part][answers], dtype=float).groupby(who).sum()
            measures[f"{name} a problem"] = measures[name] / measures["problems"]
    measures[["init", "learn"]] = students[["init", "learn"]]
    upper = students["upper"] > 0.5
    with np.errstate(invalid="ignore", divide="ignore"):
        r = measures.corrwith(students["upper"])
    found = {
        "lower group": measures[~upper].mean(),
        "upper group": measures[upper].mean(),
        "r with membership": r,
    }
    return pd.DataFrame(found).rename_axis("measure").reset_index()
