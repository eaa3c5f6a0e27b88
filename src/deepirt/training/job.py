"""One job: settings go in, and a trained and scored model comes out."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from deepirt.components import Component
from deepirt.data import source
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.splits import Split
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError
from deepirt.inference import checks, item_analysis, observing, scores, uncertainty
from deepirt.inference.ensemble import Data, Ensemble
from deepirt.inference.tracer import Tracer
from deepirt.models.contract import Model, class_name, inputs_of, is_ours, sequences_for
from deepirt.run_files import PHASES, RunFiles
from deepirt.training import baseline, breakdown, identity, provenance, run_directory, tracking
from deepirt.training.run_directory import Scored
from deepirt.training.settings import Settings
from deepirt.training.task import Outcome, Task
from deepirt.training.tracking import Tracker
from deepirt.training.weights_and_biases import capped

CHECKED = 20_000  # answers
_RANKS = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
_GRADIENT_DESCENT = Component("model.fit", "deepirt.training.lightning.fit.fit", {})


class Checked(NamedTuple):
    log: Log
    parts: Split
    model: Model  # untrained, with the vocabulary of `parts.train`


class Trained(NamedTuple):
    model: Model
    metrics: dict[str, Any]
    scored: dict[str, Scored]  # "val" and "test", where they were scored
    train: Part  # what the model learned from


def run(settings: Settings, folder: Path | None = None, log: Log | None = None) -> Tracer:
    """Trains, or finishes the run that `folder` holds. Without a folder, nothing is written."""
    with _own_torch(settings.threads), ExitStack() as stack:
        checked = check(settings, log)
        files = None if folder is None else RunFiles(folder)
        if not is_writer(settings):
            trained = _train(checked, replace(settings, score_test=False), Tracker(), files)
            return Tracer(Ensemble([trained.model]), metrics=trained.metrics)

        data = source.record(checked.log, checked.parts, settings.data)
        data["code"] = identity.code_of(settings.model.cls)
        config = _with_group(settings, data["name"])
        if files:
            stack.enter_context(run_directory.locked(files.folder))
            run_directory.begin(files, config, data, checked.log, checked.parts)
        if files and files.metrics.exists():
            finished = Tracer.load(files.folder)
            run_directory.check_finished(files, finished.config, config)
            return finished

        tracker = stack.enter_context(tracking.tracking(files, config))
        model, metrics, scored, train = _train(checked, settings, tracker, files)
        tracker.summarize(metrics)
        ensemble = Ensemble([model])
        ensemble.spread = _spread(ensemble, checked.log, train, scored.get("val"))
        tracer = Tracer(ensemble, settings.model.name, metrics, config, data, tracker.rows)
        tracer.provenance = provenance.of(settings.model.cls)
        tracer.item_analysis = item_analysis.analyze(checked.log, train, model.vocabulary)
        if files:
            run_directory.write_predictions(files, checked.log, scored)
            tracer.write(files.folder)
            for phase in PHASES:
                files.checkpoint(phase).unlink(missing_ok=True)
        return tracer


def check(settings: Settings, log: Log | None = None) -> Checked:
    """Refuses wrong settings, data or a faulty model, before anything is trained or written."""
    tracking.check(settings.logger)
    log = load(settings) if log is None else log
    parts = source.split(log, settings.data)
    with torch.random.fork_rng(devices=[]):
        model = build(settings, log, parts.train)
        _check_fitter(model, settings)
        _check_contract(model, settings)
    return Checked(log, parts, model)


def load(settings: Settings, **frames: Any) -> Log:
    """The log, with the columns that the model declares. `frames` replace data.path and so on."""
    inputs = inputs_of(settings.model.cls)
    inputs.check()
    return source.load(settings.data, inputs, frames)


def build(settings: Settings, log: Log, train: Part) -> Model:
    cls = settings.model.cls
    tag = settings.data.tag
    if tag == "auto" and settings.data.usual_tag and cls.prefers != "both":
        tag = settings.data.usual_tag
    vocabulary = Vocabulary.learn(log, train, tag, cls.prefers, cls.item_inputs)
    torch.manual_seed(settings.seed)
    try:
        return cls(vocabulary, **settings.model.arguments)
    except TypeError as error:
        raise DeepIRTError(f"The model settings do not fit {cls.__name__}: {error}") from error


def is_writer(settings: Settings) -> bool:
    """Of several processes that train one model, the first scores it and writes the files."""
    is_first = all(os.environ.get(name, "0") == "0" for name in _RANKS)
    return is_first or not settings.spans_processes


def _check_fitter(model: Model, settings: Settings) -> None:
    fitter = settings.model.fit or _GRADIENT_DESCENT
    fit = fitter.resolve()
    try:
        inspect.signature(fit).bind(model, None, **fitter.arguments)
    except TypeError as error:
        raise DeepIRTError(f"The model.fit settings do not fit {fitter.target}: {error}") from error
    check_options: Callable[..., None] | None = getattr(inspect.getmodule(fit), "check", None)
    if check_options:
        check_options(model, settings, **fitter.arguments)


def _check_contract(model: Model, settings: Settings) -> None:
    """In full for a user's model. Ours get a brief look, since their files may have been edited."""
    is_own = is_ours(class_name(type(model)))
    if is_own and settings.model.fit:
        return
    try:
        checks.check_before_training(model, in_full=not is_own)
    except checks.ContractError as error:
        raise DeepIRTError(f"{error} Mend {type(model).__name__}; no score would hold.") from error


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


def _spread(ensemble: Ensemble, log: Log, train: Part, val: Scored | None) -> uncertainty.Spread:
    """Without validation answers, the model is checked on some that it trained on."""
    if val is None:
        sample = train.sample(max(1, len(train) * CHECKED // train.size))
        val = Scored(sample, ensemble.logits(ensemble.encode(log), sample))
    return uncertainty.measure(log, train, val.part, val.logit)


def _with_group(settings: Settings, data_name: str) -> dict[str, Any]:
    """The config, with a W&B group named after the data and the model unless it has one."""
    if settings.logger.get("group", "") is not None:
        return settings.config
    group = capped(f"{data_name} {settings.model.name}")
    return settings.config | {"logger": settings.logger | {"group": group}}


def _train(
    checked: Checked, settings: Settings, tracker: Tracker, files: RunFiles | None
) -> Trained:
    log, parts, model = checked
    fitter = settings.model.fit or _GRADIENT_DESCENT
    outcomes: list[Outcome] = []
    scored: dict[str, Scored] = {}

    def fit(model: Model, train: Part, val: Part | None, epochs: int | None) -> Task:
        data = sequences_for(model, log)
        prepared = dict(model.prepare(data, train) or {})
        task = Task(log, data, train, val, epochs, settings, tracker, files, prepared)
        outcomes.append(fitter.resolve()(model, task, **fitter.arguments))
        model.cpu().eval()
        return task

    def predict(model: Model, task: Task, part: Part) -> Scored:
        logit = Ensemble([model]).logits(Data([task.data]), part)
        if not np.isfinite(logit).all():
            raise DeepIRTError("The fitted model predicts NaN. Lower optimizer.lr.")
        return Scored(part, logit)

    best_epoch = settings.refit_epochs
    if best_epoch is None:
        task = fit(model, parts.train, parts.val, None)
        scored["val"] = predict(model, task, parts.val)
        best_epoch = outcomes[0].best_epoch
    if settings.refit or not outcomes:
        model = build(settings, log, parts.refit)
        task = fit(model, parts.refit, None, best_epoch)
    if len(parts.test) and settings.score_test:
        scored["test"] = predict(model, task, parts.test)

    metrics: dict[str, Any] = {}
    for name, (part, logit) in scored.items():
        metrics[name] = scores.score(logit, part.take(log.correct))
    if "test" in scored and settings.data.split == "time":
        # Items learn from the validation period too, unless the model itself did.
        unlearned = [scored[name] for name in scored if name == "test" or not settings.refit]
        metrics["test_online"] = observing.score_online(model.vocabulary, log, unlearned)
    if "test" in scored:
        metrics["baseline"] = baseline.score(log, task.train, parts.test)
    elif "val" in scored:
        metrics["baseline"] = baseline.score(log, parts.train, parts.val)
    if scored:
        judged = model if "test" in scored else checked.model
        part, logit = scored.get("test") or scored["val"]
        metrics["breakdown"] = breakdown.of(log, part, logit, judged.vocabulary)
    metrics |= {
        "epochs": sum(outcome.epochs for outcome in outcomes),
        "best_epoch": best_epoch,
        "parameters": model.count_parameters(),
        "fit_seconds": sum(outcome.seconds for outcome in outcomes),
        "path": outcomes[-1].path,
        **outcomes[-1].details,
    }
    caveats = dict.fromkeys([log.caveat, *(outcome.caveat for outcome in outcomes)])
    if any(caveats):
        metrics["caveat"] = " ".join(filter(None, caveats))
    return Trained(model, metrics, scored, task.train)
