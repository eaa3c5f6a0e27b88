"""Random arguments for the operations, and the comparison of a kernel with its reference."""

import numpy as np
import torch


def outputs_and_gradients(function, args, dtype):
    """The outputs, and the gradients of a fixed random mix of them."""
    args = [
        arg.to(dtype).clone().requires_grad_()
        if torch.is_tensor(arg) and arg.is_floating_point()
        else arg
        for arg in args
    ]
    outputs = function(*args)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    generator = torch.Generator().manual_seed(1)
    sum((out * torch.randn(out.shape, generator=generator)).sum() for out in outputs).backward()
    return [*outputs, *(arg.grad for arg in args if getattr(arg, "requires_grad", False))]


def assert_same(fast, reference, *args):
    """Each output and gradient must agree to a tiny share of its own largest value."""
    expected = outputs_and_gradients(reference, args, torch.float64)
    found = outputs_and_gradients(fast, args, torch.float32)
    for got, want in zip(found, expected, strict=True):
        largest = want.abs().max().item()
        allowed = 2e-5 * largest if largest else 1e-6
        torch.testing.assert_close(got.double(), want, rtol=0, atol=allowed)


def offsets_of(lengths):
    return torch.tensor([0, *np.cumsum(lengths)])


def scan_inputs(slots, width, lengths, starts):
    steps = sum(lengths)
    return (
        torch.randn(6, slots).softmax(1),
        torch.rand(9, width),
        torch.randn(9, width).tanh(),
        torch.randn(starts, slots, width),
        torch.randint(6, (steps,)),
        torch.randint(9, (steps,)),
        offsets_of(lengths),
    )


def lstm_inputs(size, lengths):
    return (
        torch.randn(9, 4 * size),
        torch.randn(size, 4 * size) / size**0.5,
        torch.randn(len(lengths), 2, size),
        torch.randint(9, (sum(lengths),)),
        offsets_of(lengths),
    )


def attention_inputs(heads, size, lengths, past, window):
    key, value = torch.randn(2, sum(lengths), heads * size)
    return key, value, torch.rand(heads), offsets_of(lengths), torch.tensor(past), window
