"""One student's step as ONNX: traced from the model's own `forward`, and proved before writing."""

import json
from importlib.util import find_spec
from pathlib import Path

from deepirt import outputs
from deepirt.errors import DeepIRTError
from deepirt.fast.proof import MismatchError, problem_with
from deepirt.inference.export.proof import prove
from deepirt.inference.export.questions import Numbering
from deepirt.inference.export.step import StudentStep
from deepirt.inference.export.tracing import to_onnx
from deepirt.inference.tracer import Tracer

MODEL = "model.onnx"
VOCABULARY = "vocabulary.json"
MOST_BYTES = 2_000_000_000  # of weights, since one ONNX file holds under 2 GiB


def export(tracer: Tracer, folder: Path) -> Path:
    """See `deepirt.export`."""
    if not find_spec("onnx") or not find_spec("onnxruntime"):
        raise DeepIRTError(
            'Export needs onnx and onnxruntime. In a clone, run: pip install ".[export]"'
        )
    outputs.check_report(folder, [MODEL, VOCABULARY], kind="export")
    numbering = Numbering.of(tracer.ensemble)
    content = b""

    def trace_and_prove() -> None:
        nonlocal content
        _check_size(tracer)
        content = to_onnx(StudentStep(tracer.ensemble, numbering))
        prove(content, numbering, tracer)

    problem = problem_with(trace_and_prove)
    if problem:
        raise DeepIRTError(
            f"Cannot export {tracer.name or 'this model'}, as {problem}. Serve it with "
            "`deepirt.load`, or train practice_irt, monotone_irt, deep_irt or dkt."
        )
    with outputs.report(folder, kind="export") as staged:
        (staged / MODEL).write_bytes(content)
        (staged / VOCABULARY).write_text(json.dumps(numbering._asdict()) + "\n")
    return folder / MODEL


def _check_size(tracer: Tracer) -> None:
    size = sum(weight.nbytes for model in tracer.ensemble.models for weight in model.parameters())
    if size > MOST_BYTES:
        raise MismatchError(f"its weights take {size / 1e9:.1f} GB, and an ONNX file holds 2")
