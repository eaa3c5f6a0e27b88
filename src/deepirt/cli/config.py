"""Hydra's side of things: where conf/ is, and from overrides to a plain config."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from deepirt.cli.hydra_internals import own_loader
from deepirt.errors import DeepIRTError

# A wheel carries conf/ inside the package; a checkout has it beside src/.
_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
_OPEN_GROUPS = ("model.", "optimizer.", "scheduler.", "callbacks.", "trainer.", "logger.")
_FREE_TEXT = ("path", ".dir", "q_matrix", "item_table", "sheet", "separator", "cut")


def plain(config: DictConfig) -> dict[str, Any]:
    """Resolved, without Hydra's own settings, or those added only for others to refer to."""
    job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    with short_errors():
        resolved: Any = OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
    referred_to = set(re.findall(r"\$\{(\w+)", str(OmegaConf.to_container(job))))
    if referred_to:
        from deepirt.training.settings import NAMES

        return {key: x for key, x in resolved.items() if key in NAMES or key not in referred_to}
    return resolved


def compose(overrides: Sequence[str]) -> dict[str, Any]:
    """The config that `deepirt train` would run with these overrides."""
    loader = own_loader(CONF)
    with short_errors():
        return plain(loader.load_configuration("train", list(overrides), RunMode.RUN))


def as_overrides(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={spell(value)}" for key, value in settings.items()]


def spell(value: Any) -> str:
    """A Python value in Hydra's override grammar."""
    if isinstance(value, str | PathLike):
        return QuotedString(fspath(value).replace("${", r"\${"), Quote.single).with_quotes()
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(spell, value)) + "]"
    if hasattr(value, "isoformat"):
        return spell(value.isoformat())
    return "null" if value is None else str(value)


def as_typed(argument: str) -> str:
    """Quotes a file or column name that Hydra's grammar would stumble on, such as `KC (A)`."""
    key, _, value = argument.partition("=")
    if key.endswith(_FREE_TEXT) or ".columns." in key:
        try:
            OverridesParser.create().parse_override(argument)
        except Exception:  # the parser raises its lexer's errors unwrapped
            return f"{key}={spell(value)}"
    return argument


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        choices = f"Choose one of: {', '.join(error.options)}." if error.options else ""
        raise DeepIRTError(f"There is no {group or 'config'} {name!r}. {choices}") from error
    except OverrideParseException as error:
        raise DeepIRTError(
            f"Cannot read the setting {error.override!r}. Write key=value, and put a value with "
            "unusual characters in both kinds of quotes: \"key='value'\"."
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        if isinstance(error.__cause__, ConfigAttributeError | ConfigKeyError):
            raise DeepIRTError(_unknown_key(error.__cause__)) from error
        twice = re.match(r"Multiple values for ([\w/]+)", str(error))
        if twice:
            raise DeepIRTError(f"Choose the {twice[1]} without a plus: {twice[1]}=...") from error
        before_details = str(error).split("\n    ")[0]
        raise DeepIRTError(" ".join(before_details.split("\n")[:4])) from error


def _unknown_key(error: OmegaConfBaseException) -> str:
    key = str(error.full_key)
    if key == "scheduler":
        return "There is no scheduler to set. Choose one first, as in scheduler=cosine."
    siblings = list(map(str, error.parent_node or []))
    close = difflib.get_close_matches(str(error.key).lower(), [s.lower() for s in siblings], 1)
    if close:
        meant = next(name for name in siblings if name.lower() == close[0])
        return f"There is no setting {key}. Did you mean {key.removesuffix(str(error.key))}{meant}?"
    known = ", ".join(name for name in siblings if not name.startswith("_"))
    hint = ""
    if key.startswith("data.") and "path" not in siblings:
        hint = " A file needs data=file."
    elif key.startswith(_OPEN_GROUPS):
        hint = f" If its class takes this argument, add it as +{key}=..."
    return f"There is no setting {key}; there are: {known or 'none'}.{hint}"
