"""An LSTM over ragged batches whose input is a table lookup, as DKT's one-hot input is."""

from torch import Tensor

from deepirt.ops.lstm.cpu import FusedLstm
from deepirt.ops.lstm.reference import reference_lstm
from deepirt.ops.runtime.dispatch import has_triton, is_fusable


def lstm_scan(
    inputs: Tensor, weight: Tensor, state: Tensor, answer: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the hidden state before each step [steps, H] and the last state [students, 2, H].

    inputs: [answers, 4H], each answer's part of the input, forget, cell and output gates.
    weight: [H, 4H], the hidden state's part. state: [students, 2, H], hidden and cell.
    """
    if has_triton(inputs):
        from deepirt.ops.lstm.triton import TritonLstm

        return TritonLstm.apply(inputs.float(), weight.float(), state.float(), answer, offsets)
    scan = FusedLstm.apply if is_fusable(inputs) else reference_lstm
    return scan(inputs, weight, state, answer, offsets)
