"""The files of a saved model: plain JSON and safetensors, so loading runs nothing from them."""

import copyreg
import hashlib
import json
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors import torch as safetensors

from deepirt import files, outputs
from deepirt.data.log import ItemVectors
from deepirt.data.vocabulary import Vocabulary
from deepirt.errors import DeepIRTError
from deepirt.inference.ensemble import Ensemble
from deepirt.inference.uncertainty import Spread
from deepirt.models.classes import known_class
from deepirt.models.contract import Model, class_name
from deepirt.run_files import RunFiles

FORMAT = 1
_VOCABULARY = ("tag", "items", "skills", "item_skills", "skill_names")
_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    SafetensorError,
)


class Serialized(NamedTuple):
    members: list[dict[str, Any]]
    weights: bytes


class Loaded(NamedTuple):
    ensemble: Ensemble
    about: dict[str, Any]  # the other fields of a `Tracer`


def serialize(ensemble: Ensemble) -> Serialized:
    tensors = dict(torch.nn.ModuleList(ensemble.models).state_dict())
    members = []
    for n, (model, weight) in enumerate(zip(ensemble.models, ensemble.weights, strict=True)):
        vocabulary = {name: getattr(model.vocabulary, name) for name in _VOCABULARY}
        for name, vectors in model.vocabulary.item_vectors.items():
            vocabulary.setdefault("item_vectors", {})[name] = vectors.items
            tensors[_vectors_key(n, name)] = torch.tensor(vectors.values)
        member = {"class": class_name(type(model)), "arguments": model.arguments}
        members.append(member | {"weight": weight, "vocabulary": vocabulary})
    separate = {name: tensor.clone().contiguous() for name, tensor in tensors.items()}
    return Serialized(members, safetensors.save(separate))


def fingerprint(ensemble: Ensemble) -> bytes:
    """Identifies a model to the student states that are saved from it."""
    members, weights = serialize(ensemble)
    return hashlib.sha256(json.dumps(members, sort_keys=True).encode() + weights).digest()[:16]


def without_paths(value: Any) -> Any:
    """Settings with each absolute path cut to its last name, as they may be shared."""
    if isinstance(value, dict):
        return {key: without_paths(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_paths(inner) for inner in value]
    if isinstance(value, str):
        for path in PurePosixPath(value), PureWindowsPath(value):
            if (path.is_absolute() or value.startswith("~/")) and path.name:
                return path.name
    return value


def check_free(folder: Path, ensemble: Ensemble) -> None:
    """Refuses a folder where saving would replace a user's file, or a part of another run."""
    run = RunFiles(folder)
    earlier = _manifest_in(run)
    outputs.check_replaceable(run.manifest, lambda _: bool(earlier))
    outputs.check_replaceable(run.metrics, lambda path: _holds(path, earlier.get("metrics")))
    if not _record_in(run):
        return
    weights = _weights_path(run, serialize(ensemble).weights)
    if earlier.get("weights") != weights.name:
        raise DeepIRTError(
            f"{folder} holds another run, whose other files would then describe the wrong model. "
            "Choose another directory, or delete this one."
        )


def save(folder: Path, ensemble: Ensemble, about: dict[str, Any]) -> None:
    """`about` holds the other fields of a `Tracer`."""
    run = RunFiles(folder)
    earlier_weights = _manifest_in(run).get("weights")
    members, weights = serialize(ensemble)
    # Weights are named by their checksum and written first: until the manifest is replaced, it
    # still points at the old ones.
    path = _weights_path(run, weights)
    files.write(path, weights)
    shared = about | {"config": without_paths(about["config"]), "data": _shared(about["data"])}
    run.metrics.unlink(missing_ok=True)  # so that it never describes another model
    manifest = {"format": FORMAT, "weights": path.name, **shared, "members": members}
    files.write_json(run.manifest, manifest | _beside_the_models(ensemble))
    for old in folder.glob(run.weights("?" * 16).name):
        if old.name == earlier_weights and old != path:
            old.unlink()
    files.write_json(run.metrics, about["metrics"])


def load(folder: Path) -> Loaded:
    run = RunFiles(folder)
    if not run.manifest.is_file():
        raise DeepIRTError(
            f"{folder} is not a finished run: it has no {run.manifest.name}. Name the directory "
            "that training printed, or repeat the training command to finish it."
        )
    try:
        return _load(run)
    except DeepIRTError:
        raise
    except _DAMAGE as error:
        first_line = str(error).partition("\n")[0]
        raise DeepIRTError(
            f"{folder} is damaged ({type(error).__name__}: {first_line[:120]}). Copy it again, or "
            "train again."
        ) from error


def _load(run: RunFiles) -> Loaded:
    about = json.loads(run.manifest.read_bytes())
    version = about.pop("format")
    if version != FORMAT:
        raise DeepIRTError(
            f"{run.folder} has format {version}, and this deepirt reads {FORMAT}. Upgrade deepirt."
        )
    name = about.pop("weights")
    weights = (run.folder / Path(name).name).read_bytes()
    if _weights_path(run, weights).name != name:
        raise ValueError(f"{name} does not match its checksum")
    members = about.pop("members")
    classes = [known_class(member["class"]) for member in members]
    beside = {name: about.pop(name, {}) for name in ("spread", "learned")}
    ensemble = _rebuild(classes, Serialized(members, weights), beside)

    # Only a whole run directory knows where its log was.
    record = _record_in(run)
    if record and record["checksum"] == about["data"].get("checksum"):
        about["data"]["files"] = record["files"]
    return Loaded(ensemble, about)


def _beside_the_models(ensemble: Ensemble) -> dict[str, Any]:
    """What no student's state depends on."""
    return {"spread": ensemble.spread._asdict(), "learned": ensemble.learned.record()}


def _rebuild(classes: list[type[Model]], stored: Serialized, beside: dict[str, Any]) -> Ensemble:
    tensors = safetensors.load(stored.weights)
    with torch.random.fork_rng(devices=[]):  # building a model draws its first weights
        models = [_build(n, classes[n], member, tensors) for n, member in enumerate(stored.members)]
    torch.nn.ModuleList(models).load_state_dict(tensors)
    weights = [float(member["weight"]) for member in stored.members]
    ensemble = Ensemble(models, weights, Spread(**beside["spread"]))
    ensemble.learned.restore(beside["learned"])
    return ensemble


def _for_pickle(ensemble: Ensemble) -> Any:
    """As it is saved. Given tensors, multiprocessing would move them from under their views."""
    classes = [type(model) for model in ensemble.models]
    return _rebuild, (classes, serialize(ensemble), _beside_the_models(ensemble))


copyreg.pickle(Ensemble, _for_pickle)


def _build(
    n: int, cls: type[Model], member: dict[str, Any], tensors: dict[str, torch.Tensor]
) -> Model:
    """Takes the member's item vectors out of `tensors`."""
    stored = member["vocabulary"]
    item_skills = {item: tuple(skills) for item, skills in stored["item_skills"].items()}
    vectors = {
        name: ItemVectors(items, tensors.pop(_vectors_key(n, name)).numpy())
        for name, items in stored.get("item_vectors", {}).items()
    }
    vocabulary = Vocabulary(**stored | {"item_skills": item_skills, "item_vectors": vectors})
    return cls(vocabulary, **member["arguments"]).eval()


def _vectors_key(member: int, name: str) -> str:
    return f"item_vectors.{member}.{name}"


def _weights_path(run: RunFiles, weights: bytes) -> Path:
    return run.weights(hashlib.sha256(weights).hexdigest())


def _shared(data: dict[str, Any]) -> dict[str, Any]:
    """The record of a log, with its files' checksums and not their paths."""
    if "files" not in data:
        return data
    checksums = {key: {"sha256": file["sha256"]} for key, file in data["files"].items()}
    return data | {"files": checksums}


def _manifest_in(run: RunFiles) -> dict[str, Any]:
    """Empty unless the folder has a manifest of ours."""
    return _json_with(run.manifest, {"format", "weights", "members"})


def _record_in(run: RunFiles) -> dict[str, Any]:
    """Empty unless the folder is a run's."""
    return _json_with(run.data, {"checksum", "files", "split"})


def _json_with(path: Path, keys: set[str]) -> dict[str, Any]:
    found = _read_json(path)
    return found if isinstance(found, dict) and keys <= found.keys() else {}


def _holds(path: Path, value: Any) -> bool:
    return value is not None and json.dumps(_read_json(path)) == json.dumps(value)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
