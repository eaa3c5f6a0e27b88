"""The Triton kernels: on a GPU if there is one, and otherwise in Triton's interpreter."""

import dataclasses
import os
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch

from deepirt.ops import attention, lstm, memory
from deepirt.ops.attention import WIDEST, reference_attention
from deepirt.ops.lstm import reference_lstm
from deepirt.ops.memory import reference_scan
from ops.cases import assert_same, attention_inputs, lstm_inputs, scan_inputs
from support import GPU, run

triton = pytest.importorskip("triton")
from triton.backends.compiler import GPUTarget  # noqa: E402

from deepirt.ops.attention import triton as attention_triton  # noqa: E402
from deepirt.ops.lstm import triton as lstm_triton  # noqa: E402
from deepirt.ops.memory import triton as memory_triton  # noqa: E402
from deepirt.ops.runtime.triton_probe import launch_probe  # noqa: E402

DEVICE = torch.device("cuda" if GPU else "cpu")
runnable = pytest.mark.skipif(
    not GPU and os.environ.get("TRITON_INTERPRET") != "1", reason="run by test_in_the_interpreter"
)
# The interpreter scans cell by cell in Python, so larger sizes wait for a GPU.
SCANS = [(1, 7, [1]), (3, 7, [16, 0, 17, 1, 40]), (40, 3, [18])]
SCANS += [(20, 100, [200, 3, 67]), (130, 20, [5, 18]), (3, 16, [4000, 1]), (1000, 3, [20])] * GPU
LSTMS = [(1, [1]), (7, [3, 0, 9]), (70, [4, 1])] + [(100, [200, 9]), (600, [9]), (16, [4000])] * GPU
ATTENTIONS = [(1, 1, [1], [0], 5), (2, 7, [3, 37, 1], [0, 2, 0], 20)]
ATTENTIONS += [(4, 16, [330, 33], [20, 32], 200), (3, 40, [9, 70], [8, 0], 4)] * GPU
ATTENTIONS += [(1, WIDEST, [90], [0], 200)] * GPU


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def on_device(function, used=slice(None)):
    def call(*inputs):
        found = function.apply(*(x.cuda() if GPU and torch.is_tensor(x) else x for x in inputs))
        return tuple(x.cpu() for x in found)[used] if isinstance(found, tuple) else found.cpu()

    return call


@runnable
@pytest.mark.parametrize(("slots", "width", "lengths"), SCANS)
@pytest.mark.parametrize("shared", [True, False])
def test_memory_scan(slots, width, lengths, shared):
    args = scan_inputs(slots, width, lengths, 1 if shared else len(lengths))
    assert_same(on_device(memory_triton.TritonScan), reference_scan, *args)


@runnable
@pytest.mark.parametrize("used", [0, 1])
def test_memory_scan_in_a_fixed_order_with_one_output_used(used, monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    scan = on_device(memory_triton.TritonScan, used)
    assert_same(scan, lambda *a: reference_scan(*a)[used], *scan_inputs(40, 3, [5, 2], 1))


@runnable
@pytest.mark.parametrize(("size", "lengths"), LSTMS)
def test_lstm(size, lengths):
    assert_same(on_device(lstm_triton.TritonLstm), reference_lstm, *lstm_inputs(size, lengths))


@runnable
@pytest.mark.parametrize("case", ATTENTIONS)
@pytest.mark.parametrize("lag", [0, 1])
def test_attention(case, lag):
    attend = on_device(attention_triton.TritonAttention)
    assert_same(attend, reference_attention, *attention_inputs(*case), lag)


@runnable
@pytest.mark.parametrize(
    ("operation", "sizes", "inputs"),
    [
        (memory, (1, 3, True), scan_inputs(1, 3, [2], 1)),
        (lstm, (3,), lstm_inputs(3, [2])),
        (attention, (1, 1), (*attention_inputs(1, 1, [2], [0], 5), 1)),
    ],
)
def test_each_kernel_passes_its_own_proof(operation, sizes, inputs, caplog):
    on_gpu = dataclasses.replace(operation.on_gpu, proven=set(), failed=set())
    first, *rest = (x.to(DEVICE) if torch.is_tensor(x) else x for x in inputs)
    on_gpu(sizes, first.requires_grad_(), *rest)
    assert not caplog.messages
    assert [variant.trains for variant in on_gpu.proven] == [True]


@runnable
def test_the_probe_runs():
    launch_probe(DEVICE)  # which raises unless the kernel has written its result


@pytest.mark.slow
def test_in_the_interpreter():
    """Triton chooses the interpreter when it is imported, hence another process."""
    env = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    chosen = "-k", "not interpreter and not compiles"
    assert "19 passed" in run(sys.executable, "-m", "pytest", Path(__file__), *chosen, env=env)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (memory_triton.TritonScan, scan_inputs(1, 7, [1], 1)),
        (memory_triton.TritonScan, scan_inputs(100, 200, [3, 2], 2)),
        (lstm_triton.TritonLstm, lstm_inputs(100, [3])),
        (attention_triton.TritonAttention, (*attention_inputs(2, WIDEST, [3], [0], 200), 1)),
    ],
)
def test_compiles_for_real_gpus(architecture, function, inputs, monkeypatch):
    """The real calls, to score and to train, under a driver that only names its card."""
    driver = MagicMock()
    compiled = []
    launch = triton.JITFunction.run
    driver.get_current_device.return_value = architecture
    driver.get_current_target.return_value = GPUTarget("cuda", architecture, 32)
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)

    def compile_only(*args, **options):
        compiled.append(launch(*args, **options | {"warmup": True}))

    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    function.apply(*inputs)
    found = function.apply(inputs[0].clone().requires_grad_(), *inputs[1:])
    found[0].sum().backward()
    assert len(compiled) == 3
    for kernel in compiled:
        assert kernel.asm["cubin"].startswith(b"\x7fELF")
        assert kernel.metadata.shared <= 99 * 1024  # the least that a card since sm_80 allows
