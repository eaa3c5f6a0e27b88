"""How far difficulties can be trusted: python benchmarks/difficulty.py"""

from itertools import combinations

import numpy as np
import pandas as pd

import deepirt
from common import header, row
from deepirt.data.simulate import true_difficulties

MODELS = ["deep_irt", "monotone_irt"]
FIGURE_3 = ["13.1 Significant Figures", "13.2 Approximation and Errors in Measurement"]
FIGURE_3 += ["14.1 Index Notation", "14.2 Laws of Indices", "14.3 Polynomials"]


def fit(model: str, settings: dict[str, object], seed: int = 0) -> deepirt.Tracer:
    return deepirt.fit(None, model, settings | {"seed": seed, "trainer.enable_progress_bar": False})


def difficulties(tracer: deepirt.Tracer) -> pd.Series:
    """The model's own: for Deep-IRT, the paper's β."""
    items = tracer.items().query("answers >= 10").set_index("item")
    return items.get("difficulty_term", items["difficulty"])


def main() -> None:
    header("r with the true difficulties", "irt", *MODELS)
    truth = pd.Series(true_difficulties(50, 1, 0), [f"q{n + 1}" for n in range(50)])
    for name, answers in ("items in a fixed order", None), ("items in random order", 50):
        settings = {"data.skills": 1, "data.guess": 0, "data.spread": 1, "data.answers": answers}
        row(name, *(f"{difficulties(fit(m, settings)).corr(truth):.3f}" for m in ["irt", *MODELS]))

    header("data", "model", "r between seeds", "mean gap between seeds", "r with irt")
    for data in "statics2011", "fsai", "assist2009":
        irt = difficulties(fit("irt", {"data": data, "data.tag": "item"}))
        for model in MODELS:
            settings = {"data": data, "data.tag": "item" if model == "deep_irt" else "auto"}
            found = [difficulties(fit(model, settings, seed)) for seed in range(3)]
            pairs = [(a.corr(b), (a - b).abs().mean()) for a, b in combinations(found, 2)]
            row(
                data,
                model,
                *(f"{x:.3f}" for x in (*np.mean(pairs, 0), np.mean([irt.corr(x) for x in found]))),
            )

    for settings in {"experiment": "table3/fsai_deep_irt"}, {"data": "fsai", "refit": True}:
        tracer = fit("deep_irt" if "experiment" in settings else "monotone_irt", settings)
        tables = deepirt.report(tracer, skills=FIGURE_3).tables
        header(
            f"{tracer.name}, {len(tables['difficulty'])} FSAI items",
            *tables["correlations"].columns[1:],
        )
        for name, *values in tables["correlations"].itertuples(index=False):
            row(name, *(f"{r:.2f}" for r in values))


if __name__ == "__main__":
    main()
