"""From a model's full name to its class."""

import importlib

from deepirt.errors import DeepIRTError
from deepirt.models.contract import DEFINED, Model, is_ours


def import_class(name: str) -> type[Model]:
    """For a name that the user chose, as in `model._target_`. Importing its module runs it."""
    if name not in DEFINED:
        try:
            importlib.import_module(name.rpartition(".")[0])
        except (ImportError, ValueError) as error:
            raise DeepIRTError(
                f"Cannot import the model {name} ({error}). Install its package, or add its "
                "folder to PYTHONPATH."
            ) from error
    if name not in DEFINED:
        raise DeepIRTError(f"{name} is not a subclass of deepirt.Model. Check model._target_.")
    return DEFINED[name]


def known_class(name: str) -> type[Model]:
    """For a name from a saved model, which may be anyone's: it imports only our own modules."""
    if name in DEFINED or is_ours(name):
        return import_class(name)
    module = name.rpartition(".")[0]
    if module == "__main__":
        raise DeepIRTError(
            f"The model is {name!r}, a class of the script that trained it. Define that class "
            "before deepirt.load."
        )
    raise DeepIRTError(
        f"The model is {name!r}, and loading runs no code that a run names. If you trust that "
        f"module, import it before deepirt.load, or add --import {module!r} to the command."
    )
