"""The unit in plain torch, for any device and dtype."""

import torch
from torch import Tensor


def reference_fru(
    forget: Tensor, update: Tensor, weight: Tensor, state: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    if not len(state):  # all of a batch's items may be unseen
        return forget, state
    # Most chains are short and a few are long. Longest first, those still going are a prefix.
    lengths, order = offsets.diff().sort(descending=True)
    time = torch.arange(int(lengths[0]), device=offsets.device)[:, None]
    is_going = time < lengths  # [times, chains]
    rows = (offsets[order] + time)[is_going]
    counts = is_going.sum(1).tolist()

    z = state[order]
    responses = []
    finished = []
    for f, u in zip(forget[rows].split(counts), update[rows].split(counts), strict=True):
        finished.append(z[len(f) :])
        z = z[: len(f)]
        response = z * torch.addmm(f, z, weight[0]).sigmoid()
        z = response + torch.addmm(u, response, weight[1]).tanh()
        responses.append(response)
    last = torch.cat([z, *reversed(finished)])
    return torch.cat(responses)[rows.argsort()], last[order.argsort()]
