"""A W&B run that holds settings and totals: no student, and nothing about the machine."""

import hashlib
from pathlib import Path
from typing import Any

from deepirt.components import refuse_unread
from deepirt.errors import DeepIRTError, check_choice
from deepirt.inference.storage import without_paths

LONGEST_NAME = 128  # characters, of a group
_ARGUMENTS = ("mode", "project", "entity", "name", "group", "job_type", "tags", "notes", "id")
_ARGUMENTS_OF_RESUMING = ("resume", "resume_from", "fork_from")


def check(arguments: dict[str, Any]) -> None:
    refuse_unread("logger.", arguments, _ARGUMENTS + _ARGUMENTS_OF_RESUMING)
    check_choice("logger.mode", arguments["mode"], ["offline", "online", "disabled"])
    if arguments["mode"] == "online":
        require_key()


def require_key() -> None:
    """Without a key, W&B would prompt for one and wait forever."""
    import wandb

    # `wandb.login(prompt=False)` is public, but says no whenever a run is open or WANDB_MODE is
    # offline, and rewrites the user's settings. This is the lookup behind it.
    from wandb.sdk import wandb_setup
    from wandb.sdk.lib.wbauth import authenticate_session

    host = wandb_setup.singleton().settings.base_url
    try:
        found = authenticate_session(
            host=host, source="deepirt", prompt=False, update_session=False
        )
    except wandb.Error as error:
        raise DeepIRTError(f"W&B refuses its key: {error} Run `wandb login`.") from error
    if not found:
        raise DeepIRTError("Going online needs a W&B key. Run `wandb login` or set WANDB_API_KEY.")


def capped(name: str) -> str:
    """Within W&B's limit. Names that differed still do."""
    if len(name) <= LONGEST_NAME:
        return name
    mark = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{name[: LONGEST_NAME - len(mark) - 1]} {mark}"


def start(folder: Path, config: dict[str, Any]) -> Any:
    import wandb

    arguments = dict(config["logger"])
    if arguments.get("group"):
        arguments["group"] = capped(str(arguments["group"]))
    # The console, the command line and the machine's details may name students.
    private = wandb.Settings(
        console="off",
        silent=arguments["mode"] == "offline",
        host="unnamed",
        program="deepirt",
        program_abspath="deepirt",
        program_relpath="deepirt",
        disable_git=True,
        save_code=False,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )
    try:
        return wandb.init(
            dir=folder.absolute(),  # its service keeps the working directory that it began in
            config=without_paths(config),
            settings=private,
            reinit="create_new",
            **arguments,
        )
    except wandb.Error as error:
        raise DeepIRTError(f"W&B refuses the run: {error} Check logger.*.") from error
