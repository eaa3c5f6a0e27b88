"""A run directory: claimed by one run, and resumed only by the same one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from filelock import FileLock, Timeout

from deepirt import files
from deepirt.data.log import Log
from deepirt.data.splits import Part, Split
from deepirt.errors import DeepIRTError
from deepirt.inference.scores import sigmoid

PREDICTIONS = "predictions.parquet"
_NO_EFFECT = ("logger.", "trainer.enable_progress_bar", "threads")


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in config.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def effective(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that bear on a result, by their dotted names."""
    return {name: x for name, x in flatten(config).items() if not name.startswith(_NO_EFFECT)}


def first_difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The first such setting that changed, in words."""
    old, new = effective(before), effective(now)
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            return f"{name} was {old.get(name)!r}, and is now {new.get(name)!r}"
    return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise DeepIRTError(f"Another run is using {folder}. Wait, or choose another.") from None
    except OSError as error:
        raise DeepIRTError(f"Cannot use {folder}: {error.strerror}. Choose another.") from error
    with lock:
        for scratch in folder.glob(".*.partial.*"):  # left by a killed write
            scratch.unlink()
        yield


def begin(
    folder: Path, config: dict[str, Any], data: dict[str, Any], log: Log, parts: Split
) -> None:
    """Writes what is known before training, unless the folder holds some other run."""
    mend = "Choose another directory, or delete this one."
    if (folder / "data.json").exists():
        try:
            before = yaml.safe_load((folder / "config.yaml").read_bytes())
            same_data = json.loads((folder / "data.json").read_bytes())["checksum"] == log.checksum
            change = first_difference(before, config)
        except (OSError, ValueError, LookupError, AttributeError, yaml.YAMLError) as error:
            raise DeepIRTError(f"{folder} holds a damaged run. {mend}") from error
        if change or not same_data:
            raise DeepIRTError(f"{folder} holds another run: {change or 'its data differ'}. {mend}")
        return
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    for name in "model.json", "metrics.json", "config.yaml":
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise DeepIRTError(f"{folder} already has a {name}. {mend}")
    files.write(folder / "config.yaml", text)
    sizes: dict[str, Any] = {"student": log.students}
    for name, part in ("train", parts.train), ("val", parts.val), ("test", parts.test):
        found = np.bincount(log.student_of(part.start), part.stop - part.scored, len(log.students))
        sizes[name] = found.astype(np.int64)
    with files.replacing(folder / "split.parquet") as scratch:
        pq.write_table(pa.table(sizes), scratch)
    files.write_json(folder / "data.json", data)


def write_predictions(folder: Path, log: Log, scored: dict[str, tuple[Part, np.ndarray]]) -> None:
    """Held-out answers and their predictions, apart from the model so that it can be shared."""
    kinds = [pa.string(), pa.string(), pa.int32(), pa.int8(), pa.float32(), pa.float32()]
    names = ["part", "student", "step", "correct", "logit", "p_correct"]
    schema, students = pa.schema(zip(names, kinds, strict=True)), pa.array(log.students)
    with (
        files.replacing(folder / PREDICTIONS) as scratch,
        pq.ParquetWriter(scratch, schema, use_dictionary=names[:4]) as writer,
    ):
        for name, (part, logit) in scored.items():
            for chunk in part.chunks(1 << 20):
                answers, own, logit = chunk.answers(), logit[: chunk.size], logit[chunk.size :]
                student = log.student_of(answers)
                step = answers - log.offsets[student]
                row = [
                    pa.repeat(name, len(own)),
                    students.take(student),
                    step,
                    log.correct[answers],
                ]
                writer.write(pa.table([*row, own, sigmoid(own).astype("f4")], schema=schema))
