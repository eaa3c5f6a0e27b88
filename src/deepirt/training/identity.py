"""What makes a run the same run: the settings that bear on its result, and its model's code."""

import hashlib
import inspect
from contextlib import suppress
from typing import Any

import deepirt
from deepirt.models.contract import Model, class_name, is_ours

_NO_EFFECT = (
    "logger.",
    "threads",
    "fast",
    "trainer.accelerator",
    "trainer.enable_progress_bar",
    "trainer.logger",
)
# Where a release had what is now elsewhere. Its stored settings name the old places.
_MOVED = {
    "deepirt.training.convex.fit": "deepirt.training.classical.convex.fit",
    "deepirt.training.bkt_mode.fit": "deepirt.training.classical.bkt_mode.fit",
    "deepirt.training.bkt_sampler.fit": "deepirt.training.classical.bkt_sampler.fit",
}


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def effective(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that bear on a result, by their dotted names. A null one is as good as none."""
    found = {}
    for name, value in flatten(config).items():
        if not name.startswith(_NO_EFFECT) and value is not None:
            found[name] = _MOVED.get(value, value) if name.endswith("_target_") else value
    return found


def first_difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The first such setting that changed, in words."""
    old = effective(before)
    new = effective(now)
    for name in old | new:
        if old.get(name) != new.get(name):
            return f"{name} was {old.get(name)!r}, and is now {new.get(name)!r}"
    return None


def code_of(cls: type[Model]) -> dict[str, str]:
    """A checksum for the source of each class that a model is made of.

    Ours are listed under deepirt's version, so that an upgrade is not taken for an edit.
    """
    found = {}
    for base in cls.__mro__[: cls.__mro__.index(Model)]:
        name = class_name(base)
        # A script holds much else that is edited between runs.
        holder = base if base.__module__ == "__main__" else inspect.getmodule(base)
        with suppress(OSError, TypeError):  # a class that was typed in has no source
            source = inspect.getsource(holder)  # type: ignore[arg-type]
            key = f"{name} {deepirt.__version__}" if is_ours(name) else name
            found[key] = hashlib.sha256(source.encode()).hexdigest()[:16]
    return found


def edited_class(before: dict[str, str], now: dict[str, str]) -> str | None:
    """From two results of `code_of`: the first class whose source has changed, in words."""
    for key, checksum in now.items():
        if before.get(key, checksum) != checksum:
            return f"the code of {key.split()[0]} has been edited"
    return None
