"""The Triton scan: on a GPU if there is one, and otherwise in Triton's interpreter."""

import os
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch

import deepirt
from deepirt.data.batches import Sequences
from deepirt.data.splits import Part
from deepirt.inference.checks import random_log, random_model
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.ops import memory
from support import assert_same, run, scan_inputs

triton = pytest.importorskip("triton")
from deepirt.ops import memory_triton  # noqa: E402

GPU, INTERPRETED = torch.cuda.is_available(), os.environ.get("TRITON_INTERPRET") == "1"
needs_gpu = pytest.mark.skipif(not GPU, reason="no GPU")
SIZES = [(1, 7, [1]), (5, 33, [16, 0, 17, 1, 40]), (20, 100, [31, 3]), (130, 20, [5, 18])]


@pytest.mark.skipif(not GPU and not INTERPRETED, reason="run by test_in_the_interpreter")
@pytest.mark.parametrize(("slots", "width", "lengths"), SIZES + [(3, 16, [4000, 1])] * GPU)
@pytest.mark.parametrize("shared", [True, False])
def test_equals_the_reference(slots, width, lengths, shared):
    def scan(*inputs):
        found = memory_triton.TritonScan.apply(*(x.to("cuda" if GPU else "cpu") for x in inputs))
        return tuple(x.cpu() for x in found)

    torch.manual_seed(0)
    assert_same(
        scan,
        memory.reference_scan,
        *scan_inputs(slots, width, lengths, 1 if shared else len(lengths)),
    )


def test_in_the_interpreter():
    """Triton chooses the interpreter when it is imported, hence another process."""
    test = f"{Path(__file__)}::test_equals_the_reference"
    env = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    assert "8 passed" in run(sys.executable, "-m", "pytest", test, env=env)


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(("slots", "width"), [(1, 7), (100, 200)])
@pytest.mark.parametrize("name", ["forward_kernel", "backward_kernel"])
def test_compiles_for_real_gpus(architecture, slots, width, name):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    kernel = getattr(memory_triton, name)
    constants = memory_triton.sizes(slots, width) | (
        {"KEEP": True} if "KEEP" in kernel.arg_names else {}
    )
    kinds = dict.fromkeys(kernel.arg_names, "*fp32") | dict.fromkeys(
        ["question", "answer", "offsets"], "*i64"
    )
    source = ASTSource(kernel, kinds | dict.fromkeys(constants, "constexpr"), constants)
    assert (
        triton.compile(source, target=GPUTarget("cuda", architecture, 32))
        .asm["cubin"]
        .startswith(b"\x7fELF")
    )


@pytest.mark.parametrize("cls", [DeepIRT, MonotoneIRT])
def test_a_step_never_reads_a_value_on_the_host(cls, monkeypatch):
    """Tensors on the meta device have shapes and no values, so any such read raises."""
    kernel = MagicMock()
    monkeypatch.setattr(memory, "has_triton", lambda tensor: True)
    monkeypatch.setattr(memory_triton, "forward_kernel", kernel)
    monkeypatch.setattr(memory_triton, "backward_kernel", kernel)
    model = random_model(cls, "item").train().to("meta")
    log = random_log(model.vocabulary)
    model.loss(
        Sequences.of(log, model.vocabulary).batch(Part.of(log)).to(torch.device("meta"))
    ).backward()
    assert kernel.__getitem__.call_count == 2


@needs_gpu
@pytest.mark.parametrize("model", ["deep_irt", "monotone_irt"])
def test_training_on_a_gpu_matches_the_cpu(model):
    auc = [
        deepirt.fit(None, model, {"trainer": name}).metrics["test"]["auc"]
        for name in ("gpu", "cpu")
    ]
    assert auc[0] == pytest.approx(auc[1], abs=0.005)
