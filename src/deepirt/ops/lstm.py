"""An LSTM over ragged batches whose input is a table lookup, as DKT's one-hot input is."""

import torch
from torch import Tensor

from deepirt.ops.launch import has_triton, is_fusable
from deepirt.ops.lstm_cpu import FusedLstm
from deepirt.ops.memory import padded_steps


def lstm_scan(
    inputs: Tensor, weight: Tensor, state: Tensor, answer: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns the hidden state before each step [steps, H] and the last state [students, 2, H].

    inputs: [answers, 4H], each answer's part of the input, forget, cell and output gates.
    weight: [H, 4H], the hidden state's part. state: [students, 2, H], hidden and cell.
    """
    if has_triton(inputs):
        from deepirt.ops.lstm_triton import TritonLstm

        return TritonLstm.apply(inputs.float(), weight.float(), state.float(), answer, offsets)
    scan = FusedLstm.apply if is_fusable(inputs) else reference_lstm
    return scan(inputs, weight, state, answer, offsets)


def reference_lstm(
    inputs: Tensor, weight: Tensor, state: Tensor, answer: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    step, real = padded_steps(offsets)
    h, c = state.unbind(1)
    before = []
    for x, active in zip(inputs[answer[step]].unbind(1), real[..., None].unbind(1), strict=True):
        before.append(h)
        i, f, g, o = torch.addmm(x, h, weight).chunk(4, 1)
        c = torch.where(active, f.sigmoid() * c + i.sigmoid() * g.tanh(), c)
        h = torch.where(active, o.sigmoid() * c.tanh(), h)
    return torch.stack(before, 1)[real], torch.stack([h, c], 1)
