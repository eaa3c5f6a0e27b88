"""A comparison as a W&B report."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from deepirt import files
from deepirt.errors import DeepIRTError
from deepirt.experiments.runs import Group, brief
from deepirt.explain.tables import markdown
from deepirt.training.journal import import_wandb, require_key


def build(groups: Sequence[Group], scores: pd.DataFrame, entity: str) -> Any:
    import_wandb()
    from wandb_workspaces.reports import v2 as wr

    loggers = [run.config["logger"] for group in groups for run in group.runs]
    projects = {logger.get("project") for logger in loggers}
    if len(projects) > 1 or None in projects:
        raise DeepIRTError("A W&B report needs runs logged with logger=wandb to one project.")
    names = sorted({logger["group"] for logger in loggers})
    settings = {k: v for group in groups for k, v in brief(group.runs[0].settings).items()}
    axes = [k for k, v in settings.items() if k.startswith("model.") and type(v) in (int, float)]
    metrics: list[Any] = [
        *map(wr.Config, [*axes, "optimizer.lr"]),
        *map(wr.SummaryMetric, ["val_loss", "val_auc"]),
    ]
    curves = [wr.LinePlot(title=y, x="epoch", y=[y]) for y in ("val_auc", "val_loss", "train_loss")]
    columns = [wr.ParallelCoordinatesPlotColumn(metric=metric) for metric in metrics]
    runs = wr.Runset(filters=f"Metric('Group') in {names!r}", groupby=["group", "jobType"])
    panels: list[Any] = [*curves, wr.ParallelCoordinatesPlot(columns=columns)]
    blocks: list[Any] = [wr.H1("Scores"), wr.MarkdownBlock(markdown(scores)), wr.H1("Training")]
    return wr.Report(
        project=projects.pop(),
        entity=entity,
        title="Model comparison",
        blocks=[*blocks, wr.PanelGrid(runsets=[runs], panels=panels)],
    )


def publish(groups: Sequence[Group], scores: pd.DataFrame, folder: Path) -> str:
    """Writes the report's definition, and unless WANDB_MODE is offline, sends it."""
    named = groups[0].runs[0].config["logger"].get("entity") or os.environ.get("WANDB_ENTITY")
    report, path = build(groups, scores, named or ""), folder / "wandb-report.json"
    files.write(path, report._to_model().model_dump_json(by_alias=True, exclude_none=True))
    if os.environ.get("WANDB_MODE") in ("offline", "disabled"):
        return f"WANDB_MODE keeps W&B offline, so its report was only written to {path}"
    require_key()
    wandb = import_wandb()
    try:
        report.entity = named or wandb.Api().default_entity
        return f"Published {report.save().url}"
    except wandb.Error as error:
        raise DeepIRTError(
            f"W&B refused the report: {error}. Check your key and entity."
        ) from error
