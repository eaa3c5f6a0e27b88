"""A comparison as a W&B report."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from deepirt.errors import DeepIRTError
from deepirt.experiments.compare.groups import Group, brief
from deepirt.explain.tables import markdown
from deepirt.training.weights_and_biases import require_key

FILE = "wandb-report.json"


def build(groups: Sequence[Group], scores: pd.DataFrame) -> Any:
    """The report, not yet sent: the scores, curves by group, and parallel coordinates."""
    from wandb_workspaces.reports import v2 as reports

    loggers = [run.config["logger"] for group in groups for run in group.runs]
    projects = {logger.get("project") for logger in loggers}
    if len(projects) > 1 or None in projects:
        raise DeepIRTError("A W&B report needs runs logged with logger=wandb to one project.")
    group_names = sorted({logger["group"] for logger in loggers})
    runs = reports.Runset(
        filters=f"Metric('Group') in {group_names!r}", groupby=["group", "jobType"]
    )

    panels: list[Any] = [
        reports.LinePlot(title=curve, x="epoch", y=[curve])
        for curve in ("val_auc", "val_loss", "train_loss")
    ]
    axes: list[Any] = [reports.Config(key) for key in _numeric_settings(groups)]
    axes += [reports.SummaryMetric("val_loss"), reports.SummaryMetric("val_auc")]
    columns = [reports.ParallelCoordinatesPlotColumn(metric=axis) for axis in axes]
    panels.append(reports.ParallelCoordinatesPlot(columns=columns))

    return reports.Report(
        project=projects.pop(),
        entity=loggers[0].get("entity") or os.environ.get("WANDB_ENTITY", ""),
        title="Model comparison",
        blocks=[
            reports.H1("Scores"),
            reports.MarkdownBlock(markdown(scores)),
            reports.H1("Training"),
            reports.PanelGrid(runsets=[runs], panels=panels),
        ],
    )


def _numeric_settings(groups: Sequence[Group]) -> list[str]:
    settings: dict[str, Any] = {}
    for group in groups:
        settings |= brief(group.runs[0].settings)
    numeric = [key for key, value in settings.items() if type(value) in (int, float)]
    return [key for key in numeric if key.startswith("model.")] + ["optimizer.lr"]


def definition(report: Any) -> str:
    """The report as the JSON that W&B stores.

    wandb-workspaces has no public way to this without a server. This is our one use of its
    private names, and pyproject.toml holds it to the minor version that has this one.
    """
    return report._to_model().model_dump_json(by_alias=True, exclude_none=True)


def publish(report: Any, folder: Path) -> str:
    """Sends the report unless WANDB_MODE forbids it, and says what happened."""
    if os.environ.get("WANDB_MODE") in ("offline", "disabled"):
        return f"WANDB_MODE keeps W&B offline, so its report was only written to {folder / FILE}"
    require_key()
    import wandb

    try:
        report.entity = report.entity or wandb.Api().default_entity
        return f"Published {report.save().url}"
    except wandb.Error as error:
        raise DeepIRTError(
            f"W&B refused the report: {error}. Check your key and entity."
        ) from error
