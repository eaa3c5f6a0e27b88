"""The LSTM in plain torch, for any device and dtype."""

import torch
from torch import Tensor

from deepirt.ops.memory.reference import padded_steps


def reference_lstm(
    inputs: Tensor, weight: Tensor, state: Tensor, answer: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    step, real = padded_steps(offsets)  # [students, T]
    step_inputs = inputs[answer[step]].unbind(1)  # T of [students, 4H]
    are_active = real[..., None].unbind(1)  # T of [students, 1]
    h, c = state.unbind(1)  # [students, H]
    before = []
    for x, active in zip(step_inputs, are_active, strict=True):
        before.append(h)
        i, f, g, o = torch.addmm(x, h, weight).chunk(4, 1)
        c = torch.where(active, f.sigmoid() * c + i.sigmoid() * g.tanh(), c)
        h = torch.where(active, o.sigmoid() * c.tanh(), h)
    return torch.stack(before, 1)[real], torch.stack([h, c], 1)
