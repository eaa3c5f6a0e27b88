"""`deepirt study`: fits the six models, and writes the page with its tables."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from deepirt import outputs
from deepirt.errors import DeepIRTError
from deepirt.experiments.bkt_study import practice, resume, tables
from deepirt.experiments.bkt_study.tables import Fit
from deepirt.explain import figures
from deepirt.explain.page import PAGE, write_page
from deepirt.explain.report import input_files
from deepirt.explain.tables import write_csv
from deepirt.inference.tracer import Tracer
from deepirt.run_files import RunFiles
from deepirt.training import job
from deepirt.training.settings import Settings

MODELS = ("bkt", "bkt_hbm", "ibkt", "ibkt_hbm", "ibkt_w", "ibkt_w2g")
TABLES = ("fit", "weights", "spreads", "students", "membership", "practice")


def run(jobs: dict[str, Settings], folder: Path, say: Callable[[str], None]) -> str:
    """Fits each model on all training students, writes the page, and returns the verdict.

    Args:
        jobs: the settings of each of MODELS, all on the same data.
        folder: gets a run directory for each model, and the report.
        say: takes a line of progress.
    """
    for settings in jobs.values():
        log, parts, _ = job.check(settings)
    if not len(parts.test):
        raise DeepIRTError("The study needs held-out students. Raise data.test_fraction.")
    outputs.check_report(folder, [PAGE] + [f"{name}.csv" for name in TABLES])

    fits = {}
    for name, settings in jobs.items():
        tracer = resume.fit(settings, folder / name)
        say(f"{name}: {tracer.metrics['fit_seconds']:.1f} s. {tracer.metrics.get('caveat', '')}")
        fits[name] = _read_fit(tracer, RunFiles(folder / name))

    students = {name: fit.students for name, fit in fits.items() if fit.students is not None}
    found = {
        "fit": tables.fit(fits, log, parts),
        "weights": tables.weights(fits),
        "spreads": tables.spreads(fits),
        "students": pd.concat(students, names=["model"]).reset_index("model"),
        "membership": tables.membership(log, parts.refit, students["ibkt_w2g"]),
        "practice": practice.table(fits, log, parts.refit),
    }
    verdict = _verdict(found["spreads"], fits)
    data = fits["bkt"].tracer.data
    caveats = {name: fit.tracer.metrics.get("caveat") for name, fit in fits.items()}
    mixture = fits["ibkt_w2g"].draws
    unconverged = [name for name, fit in fits.items() if not fit.tracer.metrics["converged"]]
    panels = {_label(name, unconverged, "\n"): own for name, own in students.items()}
    with outputs.report(folder, input_files(data, log)) as staged:
        for name in TABLES:
            write_csv(found[name], staged / f"{name}.csv")
        write_page(
            staged / PAGE,
            "study.html",
            title=f"Students or skills? Individualized BKT on {data['name']}",
            verdict=verdict,
            tables={name: _marked(table, unconverged) for name, table in found.items()},
            mixture_converged="ibkt_w2g" not in unconverged,
            notes=[f"{name}: {caveat}" for name, caveat in caveats.items() if caveat],
            scatter=figures.embedded(figures.students(panels), "png"),
            mixture={name: tables.interval(draws) for name, draws in mixture.items()},
            train=parts.refit,
            test=parts.test,
            further=practice.FURTHER,
        )
    return verdict


def _label(model: str, unconverged: list[str], space: str = " ") -> str:
    return f"{model}{space}(not converged)" if model in unconverged else model


def _marked(table: pd.DataFrame, unconverged: list[str]) -> pd.DataFrame:
    """For the page: each row says so if its figures come from a fit that did not converge."""
    if "model" not in table:
        return table
    return table.assign(model=[_label(model, unconverged) for model in table["model"]])


def _read_fit(tracer: Tracer, run: RunFiles) -> Fit:
    students = None
    if run.students.exists():
        students = pd.read_parquet(run.students)
    draws = {}
    if run.posterior.exists():
        draws = _scalar_draws(run.posterior)
    return Fit(tracer, students, draws)


def _scalar_draws(path: Path) -> dict[str, np.ndarray]:
    """The posterior's variables that are one number a draw, with their chains end to end."""
    with warnings.catch_warnings(action="ignore"):
        import xarray

    with xarray.open_dataset(path, group="posterior") as posterior:
        return {
            str(name): variable.to_numpy().ravel().astype(float)
            for name, variable in posterior.data_vars.items()
            if variable.ndim == 2
        }


def _verdict(spreads: pd.DataFrame, fits: dict[str, Fit]) -> str:
    preferred = ("ibkt_w", "ibkt_hbm", "ibkt_w2g")
    converged = [name for name in preferred if fits[name].tracer.metrics["converged"]]
    if not converged:
        return (
            "No verdict: the sampler did not converge. Repeat the command with a higher "
            "model.fit.draws, and it goes on from where it stopped."
        )
    model = converged[0]
    row = spreads.set_index(["model", "parameter"]).loc[model, :].loc["both"]
    chance = row["P(students vary more)"]
    if chance >= 0.95:
        answer = "Students matter more than skills"
    elif chance <= 0.05:
        answer = "Skills matter more than students"
    else:
        answer = "This log does not settle whether students or skills matter more"
    return (
        f"{answer}: on the logit scale, students spread by {row['students']:.2f} and skills by "
        f"{row['skills']:.2f}. The probability that students vary more is {chance:.2f} ({model})."
    )
