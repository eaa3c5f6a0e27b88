"""A run directory: claimed by one run, and resumed only by the same one."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from filelock import FileLock, Timeout

from deepirt import files, outputs
from deepirt.data import source
from deepirt.data.log import Log
from deepirt.data.parts import Part
from deepirt.data.splits import Split
from deepirt.errors import DeepIRTError
from deepirt.inference.scores import sigmoid
from deepirt.inference.storage import without_paths
from deepirt.run_files import RunFiles
from deepirt.training import identity

_MEND = "Choose another directory, or delete this one."
_PREDICTIONS = pa.schema(
    {
        "part": pa.string(),
        "student": pa.string(),
        "step": pa.int32(),
        "correct": pa.int8(),
        "logit": pa.float32(),
        "p_correct": pa.float32(),
    }
)


class Scored(NamedTuple):
    part: Part
    logit: np.ndarray  # for each of its answers that count


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes this process the only writer of a run's or a sweep's directory."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(RunFiles(folder).lock).acquire(blocking=False)
    except Timeout:
        raise DeepIRTError(f"Another run is using {folder}. Wait, or choose another.") from None
    except OSError as error:
        raise DeepIRTError(f"Cannot use {folder}: {error.strerror}. Choose another.") from error
    with lock:
        files.remove_scratch(folder)
        yield


def begin(
    run: RunFiles, config: dict[str, Any], data: dict[str, Any], log: Log, parts: Split
) -> None:
    """Writes what is known before training, unless the folder holds something else of that name."""
    split = pa.table({"student": log.students, **source.answers_by_part(log, parts)})
    if run.data.exists():
        _check_same_run(run, config, data, split)
        return
    # A start that was killed may have left the first two.
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    outputs.check_replaceable(run.config, lambda path: path.read_bytes() == text.encode())
    outputs.check_replaceable(run.split, lambda path: run.config.exists() and _holds(path, split))
    for path in run.data, *run.after_the_start():
        outputs.claim(path.parent, [path.name])
    files.write(run.config, text)
    with files.replacing(run.split) as scratch:
        pq.write_table(split, scratch)
    files.write_json(run.data, data)


def _check_same_run(
    run: RunFiles, config: dict[str, Any], data: dict[str, Any], split: pa.Table
) -> None:
    try:
        recorded = json.loads(run.data.read_bytes())
        details = recorded.get("details_checksum", data["details_checksum"])
        same_data = recorded["checksum"] == data["checksum"] and details == data["details_checksum"]
        change = identity.first_difference(yaml.safe_load(run.config.read_bytes()), config)
    except (OSError, ValueError, LookupError, AttributeError, yaml.YAMLError) as error:
        raise DeepIRTError(
            f"{run.folder} already has a {run.data.name} that is not a whole run's. "
            "Choose another directory."
        ) from error
    if not change and not (same_data and (not run.split.exists() or _holds(run.split, split))):
        change = "its data differ"
    change = change or identity.edited_class(recorded.get("code", {}), data.get("code", {}))
    if change:
        raise DeepIRTError(f"{run.folder} holds another run: {change}. {_MEND}")


def _holds(path: Path, split: pa.Table) -> bool:
    try:
        return pq.read_table(path).sort_by("student").equals(split.sort_by("student"))
    except (OSError, pa.ArrowException):
        return False


def check_finished(run: RunFiles, saved_config: dict[str, Any], config: dict[str, Any]) -> None:
    """Refuses a directory whose model was not trained by the settings that are recorded there."""
    if identity.first_difference(without_paths(saved_config), without_paths(config)):
        raise DeepIRTError(f"Another model has been saved over the run in {run.folder}. {_MEND}")


def write_predictions(run: RunFiles, log: Log, scored: Mapping[str, Scored]) -> None:
    """Held-out answers and their predictions, apart from the model so that it can be shared."""
    students = pa.array(log.students)
    repeating = _PREDICTIONS.names[:4]
    with (
        files.replacing(run.predictions) as scratch,
        pq.ParquetWriter(scratch, _PREDICTIONS, use_dictionary=repeating) as writer,
    ):
        for name, (part, logits) in scored.items():
            written = 0
            for chunk in part.chunks(1 << 20):
                answers = chunk.answers()
                logit = logits[written : written + len(answers)]
                written += len(answers)
                student = log.student_of(answers)
                columns = {
                    "part": pa.repeat(name, len(answers)),
                    "student": students.take(student),
                    "step": answers - log.offsets[student],
                    "correct": log.correct[answers],
                    "logit": logit,
                    "p_correct": sigmoid(logit).astype(np.float32),
                }
                writer.write(pa.table(columns, schema=_PREDICTIONS))
