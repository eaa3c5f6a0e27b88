"""One job: a plain config goes in, and a trained and scored model comes out."""

import inspect
import os
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from deepirt.data import source
from deepirt.data.batches import Sequences
from deepirt.data.log import Log
from deepirt.data.splits import Part, Split
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError, check_choice, check_count
from deepirt.inference import scores
from deepirt.inference.committee import Committee
from deepirt.inference.tracer import Tracer
from deepirt.models.contract import Model, find_class
from deepirt.training import journal, run_folder
from deepirt.training.task import Outcome, Task

_RANKS = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
GRADIENT_DESCENT = {"_target_": "deepirt.training.lightning.gradient.fit"}


def model_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in settings.items() if k not in ("_target_", "name", "fit")}


def build(config: dict[str, Any], log: Log, train: Part) -> Model:
    cls, data = find_class(config["model"]["_target_"]), config["data"]
    tag = data["tag"]
    if tag == "auto" and data["usual_tag"] and cls.prefers != "both":
        tag = data["usual_tag"]
    vocabulary = Vocabulary.learn(log, train, tag, cls.prefers)
    torch.manual_seed(config["seed"])
    try:
        return cls(vocabulary, **model_arguments(config["model"]))
    except TypeError as error:
        raise DeepIRTError(f"The model settings do not fit {cls.__name__}: {error}") from error


def _fitter(config: dict[str, Any]) -> tuple[Callable[..., Outcome], dict[str, Any]]:
    options = dict(config["model"].get("fit", GRADIENT_DESCENT))
    return pkgutil.resolve_name(options.pop("_target_")), options


def check(config: dict[str, Any], log: Log | None = None) -> tuple[Log, Split, Model]:
    """Refuses wrong settings or data, before anything is trained or written."""
    check_count("seed", config["seed"], 0, 2**63 - 1)
    check_count("patience", config["patience"])
    check_choice("refit", config["refit"], [True, False])
    for name in "refit_epochs", "threads":
        if config[name] is not None:
            check_count(name, config[name])
    source.check(config["data"])
    journal.check(config["logger"])
    log = source.load(config["data"]) if log is None else log
    parts = source.split(log, config["data"])
    with torch.random.fork_rng(devices=[]):
        model = build(config, log, parts.train)
    fit, options = _fitter(config)
    if "fit" in config["model"] and spans_processes(config):
        raise DeepIRTError(f"{config['model']['name']} is fitted in one process. Use trainer=cpu.")
    if check_fit := getattr(inspect.getmodule(fit), "check", None):
        check_fit(model, config, **options)
    return log, parts, model


@contextmanager
def _own_torch(threads: int | None) -> Iterator[None]:
    """Leaves the caller's random numbers and threads as they were. The kernels follow torch's."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before)


def spans_processes(config: dict[str, Any]) -> bool:
    trainer = config["trainer"]
    return trainer["devices"] != 1 or trainer.get("num_nodes", 1) != 1


def is_writer(config: dict[str, Any]) -> bool:
    """Of several processes that train one model, the first scores it and writes the files."""
    return not spans_processes(config) or all(os.environ.get(name, "0") == "0" for name in _RANKS)


def run(config: dict[str, Any], folder: Path | None = None, log: Log | None = None) -> Tracer:
    """Trains, or finishes the run that `folder` holds. Without a folder, nothing is written."""
    log, parts, model = check(config, log)
    if not is_writer(config):
        unscored, unrecorded = config | {"score_test": False}, journal.Journal(None, config)
        with _own_torch(config["threads"]):
            model, metrics, _ = _train(model, log, parts, unscored, unrecorded, folder)
        return Tracer(Committee([model]), metrics=metrics)
    name, data = (
        config["model"].get("name", type(model).__name__),
        source.record(log, parts, config["data"]),
    )
    if config["logger"].get("group", "") is None:
        config = config | {"logger": config["logger"] | {"group": f"{data['name']} {name}"}}
    with run_folder.locked(folder) if folder else nullcontext(), _own_torch(config["threads"]):
        if folder:
            run_folder.begin(folder, config, data, log, parts)
            if (folder / "metrics.json").exists():
                return Tracer.load(folder)
        with journal.Journal(folder, config) as record:
            model, metrics, scored = _train(model, log, parts, config, record, folder)
            record.summarize(metrics)
            tracer = Tracer(Committee([model]), name, metrics, config, data, record.rows)
            if folder:
                run_folder.write_predictions(folder, log, scored)
                tracer.save(folder)  # metrics.json comes last, and marks the run as finished
                for checkpoint in "fit.ckpt", "refit.ckpt":
                    (folder / checkpoint).unlink(missing_ok=True)
    return tracer


def _train(
    model: Model,
    log: Log,
    parts: Split,
    config: dict[str, Any],
    record: journal.Journal,
    folder: Path | None,
) -> tuple[Model, dict[str, Any], dict[str, tuple[Part, np.ndarray]]]:
    fit, options = _fitter(config)
    outcomes, scored, epochs = [], {}, config["refit_epochs"]

    def train(part: Part, val: Part | None) -> Sequences:
        data = Sequences.of(log, model.vocabulary)
        task = Task(log, data, part, val, epochs, config, record.record, folder)
        outcomes.append(fit(model, task, **options))
        model.cpu().eval()
        return data

    def logits(part: Part) -> tuple[Part, np.ndarray]:
        return part, Committee([model]).logits([data], part)

    if epochs is None:
        data = train(parts.train, parts.val)
        scored["val"], epochs = logits(parts.val), outcomes[0].best_epoch
    if config["refit"] or not outcomes:
        model = build(config, log, parts.refit)
        data = train(parts.refit, None)
    if len(parts.test) and config["score_test"]:
        scored["test"] = logits(parts.test)

    metrics: dict[str, Any] = {}
    for name, (part, logit) in scored.items():
        if not np.isfinite(logit).all():
            raise DeepIRTError("The fitted model predicts NaN. Lower optimizer.lr.")
        metrics[name] = scores.score(logit, part.take(log.correct))
    metrics |= {
        "epochs": sum(outcome.epochs for outcome in outcomes),
        "best_epoch": epochs,
        "parameters": model.count_parameters(),
        "fit_seconds": sum(outcome.seconds for outcome in outcomes),
        **outcomes[-1].details,
    }
    caveats = dict.fromkeys([log.caveat, *(outcome.caveat for outcome in outcomes)])
    if caveat := " ".join(filter(None, caveats)):
        metrics["caveat"] = caveat
    return model, metrics, scored
