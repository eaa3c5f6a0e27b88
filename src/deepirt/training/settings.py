"""A job's settings: typed, checked, and each of them read by something. See conf/train.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from deepirt.components import Component, refuse_unread
from deepirt.data.settings import DataSettings
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number
from deepirt.models.classes import import_class
from deepirt.models.contract import Model

_PLAIN = ("seed", "patience", "average", "refit", "refit_epochs", "score_test", "threads", "fast")
_GROUPS = ("data", "model", "optimizer", "scheduler", "callbacks", "trainer", "logger")
NAMES = (*_PLAIN, "min_delta", *_GROUPS)
_OF_GRADIENT_DESCENT = (
    "optimizer",
    "scheduler",
    "callbacks",
    "trainer",
    "patience",
    "min_delta",
    "average",
)
_OF_BATCHES = ("fast", "data.batch_size", "data.batch_answers", "data.window")


@dataclass(frozen=True)
class ModelSettings:
    name: str
    cls: type[Model]
    arguments: dict[str, Any]
    fit: Component | None  # its way of fitting, if that is not gradient descent

    @staticmethod
    def parse(values: Mapping[str, Any]) -> "ModelSettings":
        model = Component.parse("model", values, ours=("name", "fit"))
        cls = import_class(model.target)
        fit = Component.parse("model.fit", values["fit"]) if "fit" in values else None
        return ModelSettings(values.get("name", cls.__name__), cls, model.arguments, fit)


@dataclass(frozen=True)
class Schedule:
    scheduler: Component  # of torch.optim.lr_scheduler
    interval: str  # "epoch" or "step"

    @staticmethod
    def parse(values: Any) -> "Schedule":
        scheduler = Component.parse("scheduler", values, ours=["interval"])
        interval = values.get("interval", "epoch")
        check_choice("scheduler.interval", interval, ["epoch", "step"])
        return Schedule(scheduler, interval)


@dataclass(frozen=True)
class Settings:
    data: DataSettings
    model: ModelSettings
    optimizer: Component
    schedule: Schedule | None
    callbacks: list[Component]
    trainer: dict[str, Any]  # Lightning's own arguments
    logger: dict[str, Any]  # wandb.init's arguments, or a Lightning logger by its `_target_`
    seed: int
    patience: int
    min_delta: float
    average: float
    refit: bool
    refit_epochs: int | None
    score_test: bool
    threads: int | None
    fast: bool
    config: dict[str, Any]  # all of the above as they were given, for the run's record

    @staticmethod
    def parse(config: dict[str, Any]) -> "Settings":
        refuse_unread("", config, NAMES)
        callbacks = config["callbacks"] or {}
        if not isinstance(callbacks, dict):
            raise DeepIRTError("Give each callback a name: +callbacks.mine._target_=module.Class")
        scheduler = config.get("scheduler")
        settings = Settings(
            data=DataSettings.parse(config["data"]),
            model=ModelSettings.parse(config["model"]),
            optimizer=Component.parse("optimizer", config["optimizer"]),
            schedule=None if scheduler is None else Schedule.parse(scheduler),
            callbacks=[Component.parse(f"callbacks.{name}", x) for name, x in callbacks.items()],
            trainer=config["trainer"],
            logger=config["logger"],
            min_delta=config.get("min_delta") or 0.0,
            config=config,
            **{name: config[name] for name in _PLAIN},
        )
        settings._check()
        return settings

    def _check(self) -> None:
        check_count("seed", self.seed, 0, 2**63 - 1)
        check_count("patience", self.patience)
        check_number("min_delta", self.min_delta)
        check_number("average", self.average)
        for name in "refit", "score_test", "fast":
            check_choice(name, getattr(self, name), [True, False])
        for name in "refit_epochs", "threads":
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        self.data.check()
        if self.model.fit and self.spans_processes:
            raise DeepIRTError(f"{self.model.name} is fitted in one process. Use trainer=cpu.")
        if self.model.fit and (self.schedule or self.callbacks):
            raise DeepIRTError(
                f"{self.model.name} is not fitted by gradient descent, so it reads no scheduler "
                "or callbacks. Leave them out."
            )

    @property
    def spans_processes(self) -> bool:
        return spans_processes(self.trainer)

    @property
    def shows_progress(self) -> bool:
        return bool(self.trainer["enable_progress_bar"])


def spans_processes(trainer: Mapping[str, Any]) -> bool:
    """Whether Lightning's arguments ask for several devices. `devices=[1]` is the second alone."""
    devices = trainer["devices"]
    if isinstance(devices, str) and "," in devices:
        devices = [number for number in devices.split(",") if number.strip()]
    is_one = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
    return not is_one or trainer.get("num_nodes", 1) != 1


def is_read(key: str, config: Mapping[str, Any]) -> bool:
    """Whether the setting `key` bears on how this config's model is fitted."""
    key = key.lstrip("+")
    if "fit" in config["model"]:
        return key.partition(".")[0] not in _OF_GRADIENT_DESCENT and key not in _OF_BATCHES
    return True
