"""All that reaches into Hydra's private parts. pyproject.toml holds it to one minor version."""

from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path


def own_loader(folder: Path) -> Any:
    """`hydra.compose` is public, but needs the global Hydra, which may be the caller's."""
    return ConfigLoaderImpl(create_config_search_path(str(folder)))
