"""`deepirt compare`: the verdict and its tables, to print, to show in a notebook or to save."""

from collections.abc import Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from deepirt import files, outputs
from deepirt.experiments.compare import bootstrap, verdict, wandb_report
from deepirt.experiments.compare.across import rank_across
from deepirt.experiments.compare.groups import Group, find_groups
from deepirt.experiments.compare.rankings import Ranking, rank
from deepirt.experiments.compare.searches import searches
from deepirt.experiments.compare.tables import data_cells, make_tables
from deepirt.experiments.runs import unfinished_settings
from deepirt.explain.page import PAGE, write_page
from deepirt.explain.tables import latex, markdown, write_csv


class Section(NamedTuple):
    """One ranking's rows of each table, as people see them."""

    title: str
    score: str  # that it is ranked by
    tables: dict[str, pd.DataFrame]


class Comparison:
    """Finished runs, ranked and tested. Nothing is written until `save`.

    Attributes:
        verdict: Which model is best, and how sure that is: a line for each ranking.
        tables: DataFrames of plain numbers, by the names in docs/sweeps.md.
        notes: The caveats on the scores, and the runs that were left out of a pairing.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = list(dict.fromkeys(paths))
        self._groups = find_groups(self._paths)
        self._rankings = rank(self._groups)
        across = rank_across(self._rankings)
        tables = make_tables(self._rankings, across)
        self._shown = {name: table.shown for name, table in tables.items()}
        self.tables = {name: table.figures for name, table in tables.items()}
        self.verdict = "\n".join(verdict.verdicts(self._rankings, across))
        self.notes = _caveats(self._groups) + verdict.left_out(self._rankings, across)
        self.notes += [note for path in self._paths for note in unfinished_settings(path)]

    def save(self, folder: str | PathLike[str], wandb: bool = False) -> str:
        """Writes report.html, and each table as CSV, Markdown and LaTeX.

        Args:
            folder: Where to. Our earlier report there is replaced.
            wandb: Whether to publish a W&B report too. What became of it is returned.
        """
        folder = Path(folder).expanduser()
        board = wandb_report.build(self._groups, self._shown["scores"]) if wandb else None
        with outputs.report(folder) as staged:
            for name, shown in self._shown.items():
                write_csv(self.tables[name], staged / f"{name}.csv")
                files.write(staged / f"{name}.md", markdown(shown))
                files.write(staged / f"{name}.tex", latex(shown))
            write_page(
                staged / PAGE,
                "compare.html",
                title="Model comparison",
                verdicts=self.verdict.splitlines(),
                notes=self.notes,
                ranks=self._shown.get("ranks"),
                sections=self._sections(),
                draws=bootstrap.DRAWS,
                searches=[found for path in self._paths for found in searches(path)],
            )
            if board:
                files.write(staged / wandb_report.FILE, wandb_report.definition(board))
        return wandb_report.publish(board, folder) if board else ""

    def __repr__(self) -> str:
        blocks = [self.verdict]
        for title, table in self._summary():
            blocks.append(f"{title}\n{table.to_string(index=False)}")
        if self.notes:
            blocks.append("\n".join(f"Note: {note}" for note in self.notes))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        blocks = [f"<p><b>{escape(line)}</b></p>" for line in self.verdict.splitlines()]
        for title, table in self._summary():
            blocks += [f"<p>{escape(title)}</p>", table.to_html(index=False)]
        blocks += [f"<p>Note: {escape(note)}</p>" for note in self.notes]
        blocks.append(f"<p>In <code>.tables</code>: {', '.join(self.tables)}.</p>")
        return "\n".join(blocks)

    def _summary(self) -> list[tuple[str, pd.DataFrame]]:
        found = [("Over the data sets", self._shown["ranks"])] if "ranks" in self._shown else []
        return found + [(each.title, each.tables["scores"]) for each in self._sections()]

    def _sections(self) -> list[Section]:
        return [self._section(ranking) for ranking in self._rankings]

    def _section(self, ranking: Ranking) -> Section:
        cells = data_cells(ranking)
        tables = {}
        for name, table in self._shown.items():
            if "data" in table:
                own = table[(table["data"] == cells["data"]) & (table["on"] == cells["on"])]
                if len(own):
                    tables[name] = own.drop(columns=list(cells))
        if "breakdown" in tables:
            tables["breakdown"] = _model_by_kind(tables["breakdown"], ranking.score.title)
        return Section("{data}, on {on}".format(**cells), ranking.score.title, tables)


def _model_by_kind(breakdown: pd.DataFrame, score: str) -> pd.DataFrame:
    """One score, with a row for each model and a last one that counts the answers."""
    rows = [
        {"model": model} | dict(zip(own["kind"], own[score], strict=True))
        for model, own in breakdown.groupby("model", sort=False)
    ]
    answers = breakdown.groupby("kind", sort=False)["answers"].first()
    rows.append({"model": "answers"} | {kind: f"{count:,}" for kind, count in answers.items()})
    return pd.DataFrame(rows)


def _caveats(groups: Sequence[Group]) -> list[str]:
    """Each caveat once, after the models that it is about."""
    about: dict[str, list[str]] = {}
    for group in groups:
        for caveat in group.caveats:
            about.setdefault(caveat, []).append(f"{group.label} on {group.data}")
    return [f"{', '.join(dict.fromkeys(names))}: {caveat}" for caveat, names in about.items()]
