"""`deepirt compare`: the page, with each table as CSV, Markdown and LaTeX."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from deepirt import files, outputs
from deepirt.experiments.compare import bootstrap, wandb_report
from deepirt.experiments.compare.groups import Group, find_groups
from deepirt.experiments.compare.heat_maps import heat_maps
from deepirt.experiments.compare.tables import make_tables
from deepirt.explain.page import PAGE, write_page
from deepirt.explain.tables import latex, markdown, write_csv


class Comparison(NamedTuple):
    tables: dict[str, pd.DataFrame]  # as they are shown
    notes: list[str]  # the caveats on the scores
    wandb: str  # what became of the W&B report, if one was asked for


def compare(paths: Sequence[Path], folder: Path, wandb: bool = False) -> Comparison:
    """Compares finished runs.

    Args:
        paths: run and sweep directories.
        folder: where the report goes. It replaces our earlier report there.
        wandb: whether to publish a W&B report too.
    """
    groups = find_groups(paths)
    tables = make_tables(groups)
    shown = {name: table.shown for name, table in tables.items()}
    notes = _notes(groups)
    board = wandb_report.build(groups, shown["scores"]) if wandb else None
    with outputs.report(folder) as staged:
        for name, table in tables.items():
            write_csv(table.figures, staged / f"{name}.csv")
            files.write(staged / f"{name}.md", markdown(table.shown))
            files.write(staged / f"{name}.tex", latex(table.shown))
        write_page(
            staged / PAGE,
            "compare.html",
            title="Model comparison",
            tables=shown,
            caveats=notes,
            draws=bootstrap.DRAWS,
            heat_maps=[found for path in paths for found in heat_maps(path)],
        )
        if board:
            files.write(staged / wandb_report.FILE, wandb_report.definition(board))
    published = wandb_report.publish(board, folder) if board else ""
    return Comparison(shown, notes, published)


def _notes(groups: Sequence[Group]) -> list[str]:
    """Each caveat once, after the models that it is about."""
    about: dict[str, list[str]] = {}
    for group in groups:
        for caveat in group.caveats:
            about.setdefault(caveat, []).append(f"{group.label} on {group.data}")
    return [f"{', '.join(dict.fromkeys(names))}: {caveat}" for caveat, names in about.items()]
