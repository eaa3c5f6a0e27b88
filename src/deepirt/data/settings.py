"""The `data` settings."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from deepirt.components import Component, refuse_unread
from deepirt.data.readers import OPTIONS
from deepirt.data.vocabulary import TAGS
from deepirt.errors import DeepIRTError, check_choice, check_count, check_number


@dataclass(frozen=True)
class DataSettings:
    """See conf/train.yaml. The `loader` gives the log; its arguments include the fields below."""

    loader: Component
    name: str = "data"
    split: str = "student"
    test_fraction: float | None = 0.3
    train_fraction: float | None = None
    own_split: bool | None = None
    scoring: str | None = None
    cut: Any = None
    fold: int = 0
    seed: int = 0
    tag: str = "auto"
    usual_tag: str | None = None
    batch_size: int = 32
    batch_answers: int | None = None
    window: int | None = 200

    @staticmethod
    def parse(values: Mapping[str, Any]) -> "DataSettings":
        """Imports nothing and refuses nothing, so it also takes what a run has stored."""
        own = {name: values[name] for name in _FIELDS if name in values}
        return DataSettings(Component.parse("data", values), **own)

    def loader_parameters(self) -> list[str]:
        """The names that the loader takes. Its `**options` stand for the reading options."""
        names = list(inspect.signature(self.loader.resolve()).parameters)
        if "options" in names:
            names.remove("options")
            names += OPTIONS
        return names

    def check(self) -> None:
        read = dict.fromkeys([*_FIELDS, *self.loader_parameters()])
        refuse_unread("data.", self.loader.arguments, read)
        check_count("data.fold", self.fold, 0)
        check_count("data.seed", self.seed, 0)
        check_count("data.batch_size", self.batch_size)
        check_choice("data.split", self.split, ["student", "time", "item"])
        check_choice("data.scoring", self.scoring or "all", ["all", "pykt"])
        check_choice("data.tag", self.tag, ["auto", *TAGS])
        check_choice("data.usual_tag", self.usual_tag or "item", TAGS)
        if self.own_split is not None:
            check_choice("data.own_split", self.own_split, [True, False])
        if self.own_split is False and self.split == "item":
            raise DeepIRTError("data.split=item draws its own test. Leave out data.own_split.")
        if self.batch_answers is not None:
            check_count("data.batch_answers", self.batch_answers)
        if self.window is not None:
            check_count("data.window", self.window)
        if self.test_fraction is not None:
            check_number("data.test_fraction", self.test_fraction, below=1)
        if self.train_fraction is not None:
            check_number("data.train_fraction", self.train_fraction)
            if not 0 < self.train_fraction <= 1:
                raise DeepIRTError("Set data.train_fraction above 0, and to 1 at most.")
        columns = self.loader.arguments.get("columns") or {}
        if self.split == "time" and (self.loader.arguments.get("val_path") or columns.get("fold")):
            raise DeepIRTError("Folds of your own divide students. Leave out data.split=time.")
        if self.split == "time" and self.fold:
            raise DeepIRTError("A split by time has one validation period. Leave data.fold at 0.")
        if self.split != "time" and self.cut is not None:
            raise DeepIRTError("data.cut applies to a split by time. Add data.split=time.")
        if self.batch_answers is not None and self.batch_size != DataSettings.batch_size:
            raise DeepIRTError(
                f"Batches are sized by data.batch_answers ({self.batch_answers}), so "
                "data.batch_size would do nothing. Change that, or set data.batch_answers=null."
            )


_FIELDS = [field.name for field in fields(DataSettings) if field.name != "loader"]
