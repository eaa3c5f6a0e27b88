"""All that reaches into Hydra's private parts. pyproject.toml holds it to one minor version."""

from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.types import RunMode


def own_loader(folder: Path) -> Any:
    """`hydra.compose` is public, but needs the global Hydra, which may be the caller's."""
    return ConfigLoaderImpl(create_config_search_path(str(folder)))


def keys_set_by_groups(loader: Any, config_name: str, overrides: list[str]) -> set[str]:
    """The top-level keys that files such as an experiment's set, whatever their values."""
    defaults = loader.compute_defaults_list(config_name, overrides, RunMode.RUN).defaults
    keys: set[str] = set()
    for default in defaults:
        if default.package == "" and not default.primary:
            keys.update(loader.repository.load_config(default.config_path).config)
    return keys
