"""A GPU kernel is used only once it has matched its reference. Stand-ins play the kernels here."""

import dataclasses
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from deepirt.ops import attention, lstm, memory
from deepirt.ops.runtime import dispatch, proof
from ops.cases import assert_same, attention_inputs, lstm_inputs, scan_inputs


class Case(NamedTuple):
    module: Any
    operation: Any
    reference: Any
    make_args: Any  # from a width
    float_inputs: int
    outputs: int


def memory_args(width):
    return scan_inputs(3, width, [4, 2], 1)


def lstm_args(width):
    return lstm_inputs(width, [4, 2])


def attention_args(width):
    return *attention_inputs(2, width, [4, 2], [0, 0], 5), 1


CASES = {
    "memory": Case(memory, memory.memory_scan, memory.reference_scan, memory_args, 4, 2),
    "lstm": Case(lstm, lstm.lstm_scan, lstm.reference_lstm, lstm_args, 3, 2),
    "attention": Case(
        attention, attention.attention, attention.reference_attention, attention_args, 3, 1
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    torch.manual_seed(0)
    return CASES[request.param]


@pytest.fixture
def use_kernel(case, monkeypatch):
    """Makes a function the operation's GPU kernel, and returns the list of its calls."""

    def use(function):
        calls = []

        def kernel(*args):
            calls.append(args)
            return function(*args)

        fresh = dataclasses.replace(case.module.on_gpu, kernel=kernel, proven=set(), failed=set())
        monkeypatch.setattr(case.module, "on_gpu", fresh)
        monkeypatch.setattr(case.module, "has_triton", lambda tensor: True)
        return calls

    return use


def assert_falls_back(case, calls, caplog, cause):
    caplog.clear()
    for width in 3, 3, 4:
        assert_same(case.operation, case.reference, *case.make_args(width))
    assert len(calls) == 1  # the proof, and never the user's data
    (message,) = caplog.messages
    assert cause in message
    assert "\n" not in message


def test_a_right_kernel_is_proved_once_for_each_shape_and_then_used(case, use_kernel, caplog):
    calls = use_kernel(case.reference)
    for width, count in (3, 2), (3, 3), (4, 5):
        assert_same(case.operation, case.reference, *case.make_args(width))
        assert len(calls) == count
    assert not caplog.messages


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_a_kernel_with_any_wrong_output_is_not_used(case, use_kernel, caplog, factor):
    for wrong in range(case.outputs):

        def kernel(*args, wrong=wrong):
            found = case.reference(*args)
            if case.outputs == 1:
                return found * factor
            return [out * factor if n == wrong else out for n, out in enumerate(found)]

        assert_falls_back(case, use_kernel(kernel), caplog, f"output {wrong + 1}")


def test_a_kernel_with_any_wrong_gradient_is_not_used(case, use_kernel, caplog):
    for wrong in range(case.float_inputs):

        def kernel(*args, wrong=wrong):
            args[wrong].register_hook(lambda gradient: gradient * 1.01)
            return case.reference(*args)

        assert_falls_back(case, use_kernel(kernel), caplog, f"gradient of input {wrong + 1}")


def test_a_kernel_that_cannot_launch_is_not_used(case, use_kernel, caplog):
    def kernel(*args):
        raise RuntimeError("Failed to find C compiler.\nSet CC.")

    assert_falls_back(case, use_kernel(kernel), caplog, "Failed to find C compiler")


def test_scoring_does_not_vouch_for_training(case, use_kernel, caplog):
    def kernel(first, *rest):
        return case.reference(first.detach() + 2 * (first - first.detach()), *rest)

    calls = use_kernel(kernel)
    case.operation(*case.make_args(3))
    assert len(calls) == 2
    calls.clear()
    assert_falls_back(case, calls, caplog, "gradient of input 1")


@pytest.mark.parametrize(
    "context",
    [nullcontext, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")],
    ids=["training", "no_grad", "inference_mode", "autocast"],
)
def test_the_proof_suits_any_mode_and_draws_no_random_number(case, use_kernel, caplog, context):
    calls = use_kernel(case.reference)
    first, *rest = case.make_args(3)
    torch_state = torch.get_rng_state()
    numpy_state = np.random.get_state()
    with context():
        modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
        case.operation(first.requires_grad_(), *rest)
        assert modes == (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"))
    assert len(calls) == 2
    assert not caplog.messages
    assert torch.equal(torch_state, torch.get_rng_state())
    np.testing.assert_equal(numpy_state, np.random.get_state())


def test_the_proof_does_not_upset_activation_checkpoints(case, use_kernel, caplog):
    use_kernel(case.reference)
    args = case.make_args(3)
    assert_same(
        lambda *a: checkpoint(case.operation, *a, use_reentrant=False), case.reference, *args
    )
    assert not caplog.messages


def test_no_proof_runs_while_a_graph_is_captured(case, use_kernel, monkeypatch):
    calls = use_kernel(case.reference)
    for is_capturing, count in (True, 0), (False, 2), (True, 3):
        monkeypatch.setattr(proof, "_is_capturing", lambda device, answer=is_capturing: answer)
        case.operation(*case.make_args(3))
        assert len(calls) == count


@pytest.mark.parametrize(
    ("gpu", "installed", "error", "expected"),
    [
        (False, True, None, "torch finds no CUDA GPU"),
        (True, False, None, "Triton is not installed"),
        (
            True,
            True,
            RuntimeError("No C compiler.\nSet CC."),
            "Triton cannot launch: No C compiler",
        ),
        (True, True, None, None),
    ],
)
def test_triton_problem(gpu, installed, error, expected, monkeypatch):
    def launch_probe(device):
        if error:
            raise error

    probe = pytest.importorskip("deepirt.ops.runtime.triton_probe")
    monkeypatch.setattr(probe, "launch_probe", launch_probe)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    monkeypatch.setattr(dispatch, "_is_triton_installed", lambda: installed)
    assert dispatch.triton_problem.__wrapped__() == expected
