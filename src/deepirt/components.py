"""Settings that name a class or a function by `_target_`, with its arguments beside it."""

import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from deepirt.errors import DeepIRTError

TARGET = "_target_"


@dataclass(frozen=True)
class Component:
    setting: str  # its place in the config, such as "optimizer"
    target: str
    arguments: dict[str, Any]

    @staticmethod
    def parse(setting: str, values: Any, ours: Collection[str] = ()) -> "Component":
        """`ours` are keys that the caller reads, and that are no arguments."""
        if not isinstance(values, Mapping) or not isinstance(values.get(TARGET), str):
            raise DeepIRTError(
                f"{setting} is {values!r}, which names no class. Give it {setting}.{TARGET}."
            )
        arguments = {key: x for key, x in values.items() if key != TARGET and key not in ours}
        return Component(setting, values[TARGET], arguments)

    def resolve(self) -> Callable[..., Any]:
        try:
            return pkgutil.resolve_name(self.target)
        except (ImportError, AttributeError, ValueError) as error:
            raise DeepIRTError(
                f"Cannot import {self.target} for {self.setting} ({error}). Check its spelling, "
                "install its package, or add its folder to PYTHONPATH."
            ) from error

    def build(self, *first: Any, **defaults: Any) -> Any:
        """Calls the target. `defaults` fill the arguments that are missing or null."""
        function = self.resolve()
        arguments = build_nested(self.setting, self.arguments)
        arguments |= {key: x for key, x in defaults.items() if arguments.get(key) is None}
        try:
            return function(*first, **arguments)
        except DeepIRTError:
            raise
        except Exception as error:  # any library's, and each has errors of its own
            cause = " ".join(str(error).split()).rstrip(".")
            raise DeepIRTError(f"The {self.setting} settings are wrong: {cause}.") from error

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.resolve()).parameters


def build_nested(setting: str, value: Any) -> Any:
    """The value, with every component in it built."""
    if isinstance(value, Mapping) and TARGET in value:
        return Component.parse(setting, value).build()
    if isinstance(value, Mapping):
        return {key: build_nested(f"{setting}.{key}", inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [build_nested(setting, inner) for inner in value]
    return value


def refuse_unread(prefix: str, given: Collection[str], read: Collection[str]) -> None:
    """Every setting takes effect or is refused, even one that was added with a plus."""
    for name in given:
        if name not in read:
            known = ", ".join(key for key in read if not key.startswith("_"))
            raise DeepIRTError(
                f"Nothing reads the setting {prefix}{name}. Leave it out; there are: {known}."
            )
