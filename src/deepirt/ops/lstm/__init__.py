"""An LSTM over ragged batches whose input is a table lookup, as DKT's one-hot input is."""

from typing import Any

import numpy as np
from torch import Tensor

from deepirt.ops.lstm.cpu import FusedLstm
from deepirt.ops.lstm.reference import reference_lstm
from deepirt.ops.runtime.dispatch import has_triton, is_fusable
from deepirt.ops.runtime.proof import ProvenKernel


def lstm_scan(
    inputs: Tensor, weight: Tensor, state: Tensor, answer: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the hidden state before each step [steps, H] and the last state [students, 2, H].

    inputs: [answers, 4H], each answer's part of the input, forget, cell and output gates.
    weight: [H, 4H], the hidden state's part. state: [students, 2, H], hidden and cell.
    answer: [steps], into `inputs`. offsets: [students + 1], into the steps.
    """
    args = inputs, weight, state, answer, offsets
    if has_triton(inputs):
        return on_gpu((len(weight),), *args)
    if is_fusable(inputs):
        return FusedLstm.apply(*args)
    return reference_lstm(*args)


def _triton_lstm(*args: Tensor) -> Any:
    from deepirt.ops.lstm.triton import TritonLstm

    return TritonLstm.apply(*args)


def _example(rng: np.random.Generator, units: int) -> list[Any]:
    inputs = rng.normal(size=(4, 4 * units))
    weight = rng.normal(size=(units, 4 * units)) / np.sqrt(units)
    state = rng.normal(size=(3, 2, units))
    answer = rng.integers(4, size=9)
    return [inputs, weight, state, answer, np.array([0, 5, 6, 9])]


on_gpu = ProvenKernel("the LSTM", _triton_lstm, reference_lstm, _example)
