"""The files of a saved model: plain JSON and safetensors, so loading runs nothing from them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors import torch as safetensors

from deepirt import files
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError
from deepirt.inference.committee import Committee
from deepirt.models.contract import class_name, find_class

FORMAT = 1
MANIFEST = "model.json"


def serialize(committee: Committee) -> tuple[list[dict[str, Any]], bytes]:
    members = [
        {
            "class": class_name(type(model)),
            "arguments": model.arguments,
            "weight": weight,
            "vocabulary": {
                name: vars(model.vocabulary)[name] for name in Vocabulary.__match_args__
            },
        }
        for model, weight in zip(committee.models, committee.weights, strict=True)
    ]
    tensors = torch.nn.ModuleList(committee.models).state_dict()
    return members, safetensors.save({name: t.clone().contiguous() for name, t in tensors.items()})


def save(folder: Path, committee: Committee, about: dict[str, Any]) -> None:
    # Weights are named by their checksum and written first: until the manifest is replaced, it
    # still points at the old ones.
    members, weights = serialize(committee)
    name = _weights_name(weights)
    files.write(folder / name, weights)
    manifest = {"format": FORMAT, "weights": name, **about, "members": members}
    files.write_json(folder / MANIFEST, manifest)
    for old in folder.glob(f"weights-{'[0-9a-f]' * 16}.safetensors"):
        if old.name != name:
            old.unlink()


def _weights_name(weights: bytes) -> str:
    return f"weights-{hashlib.sha256(weights).hexdigest()[:16]}.safetensors"


def load(folder: Path) -> tuple[Committee, dict[str, Any]]:
    if not (folder / MANIFEST).is_file():
        raise DeepIRTError(
            f"{folder} is not a finished run: it has no {MANIFEST}. Name the directory that "
            "training printed, or repeat the training command to finish it."
        )
    try:
        about = json.loads((folder / MANIFEST).read_bytes())
        if (found := about.pop("format")) != FORMAT:
            raise DeepIRTError(
                f"{folder} has format {found}, and this deepirt reads {FORMAT}. Upgrade deepirt."
            )
        name, members = about.pop("weights"), about.pop("members")
        weights = (folder / Path(name).name).read_bytes()
        if _weights_name(weights) != name:
            raise ValueError(f"{name} does not match its checksum")
        with torch.random.fork_rng(devices=[]):  # building a model draws its first weights
            models = [
                find_class(m["class"])(_vocabulary(**m["vocabulary"]), **m["arguments"]).eval()
                for m in members
            ]
        torch.nn.ModuleList(models).load_state_dict(safetensors.load(weights))
        return Committee(models, [float(member["weight"]) for member in members]), about
    except DeepIRTError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        SafetensorError,
    ) as error:
        cause = f"{type(error).__name__}: {str(error).splitlines()[0][:120]}"
        raise DeepIRTError(
            f"{folder} is damaged ({cause}). Copy it again, or train again."
        ) from error


def _vocabulary(item_skills: dict[str, list[str]], **rest: Any) -> Vocabulary:
    return Vocabulary(item_skills={item: tuple(k) for item, k in item_skills.items()}, **rest)
