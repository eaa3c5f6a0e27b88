"""Trains a memory model on the CPU by the fused kernels, with no autograd."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from deepirt.data.batches import Sequences
from deepirt.data.parts import Part
from deepirt.errors import DeepIRTError
from deepirt.fast import proof
from deepirt.fast.fused import FusedMemory, FusedMonotone
from deepirt.models.contract import Model
from deepirt.models.deep_irt import DeepIRT
from deepirt.models.dkvmn import DKVMN
from deepirt.models.monotone_irt import MonotoneIRT
from deepirt.ops.adam.optimizer import Adam
from deepirt.ops.runtime.dispatch import references

FUSABLE = (DeepIRT, DKVMN, MonotoneIRT)


class FusedStep:
    """The kernels keep the small weights in one flat tensor, and so Adam's moments for them too.
    The optimizer's own state keeps the model's layout, so that any path can resume a checkpoint.
    """

    path = "fused"

    @staticmethod
    def suits(model: Model) -> bool:
        """Whether it is worth a proof."""
        return isinstance(model, FUSABLE)

    @staticmethod
    def prove(model: Model, data: Sequences, windows: Part) -> None:
        """Raises unless the kernels give the loss and every gradient that the model's code does."""
        trial = proof.shaken(model, sd=0.2).train()
        layout = layout_for(trial)
        places = _places(trial, layout)
        for part in proof.sample_parts(windows):
            with references():
                expected = proof.descent_of(trial, data.batch(part))
            layout.load()
            (batch,) = layout.batches(data, [part])
            loss, gradients = layout.gradients(batch)
            dense = {gradient.weight: _dense(gradient) for gradient in gradients}
            named = {}
            for name, weight in trial.named_parameters():
                in_flat = weight in places
                named[name] = dense[layout.flat].take(places[weight]) if in_flat else dense[weight]
            proof.require_same_descent(proof.Descent(loss, named), expected)

    def __init__(self, model: Model, optimizer: Adam, data: Sequences) -> None:
        self.model = model
        self.optimizer = optimizer
        self.data = data
        self._lay_out()
        self._hook = optimizer.register_state_dict_pre_hook(lambda _: self._return_moments())

    def take(self, batches: Sequence[Part]) -> Iterator[float]:
        if self._addresses != self._find_addresses():  # a callback has replaced a weight's data
            self._return_moments()
            self._lay_out()
        self.layout.load()
        for batch in self.layout.batches(self.data, list(batches)):
            loss, gradients = self.layout.gradients(batch)
            self.optimizer.descend([gradients])
            yield loss
        self.layout.store()

    def close(self) -> None:
        self._hook.remove()

    def _find_addresses(self) -> list[int]:
        if not all(weight.requires_grad for weight in self._weights):
            raise DeepIRTError(
                "A weight was frozen during training, which the fused step cannot follow. "
                "Set fast=false."
            )
        return [weight.data_ptr() for weight in self._weights]

    def _lay_out(self) -> None:
        self._weights = list(self.model.parameters())
        self._addresses = self._find_addresses()
        self.layout = layout_for(self.model)
        self._places = _places(self.model, self.layout)
        self._moments = torch.zeros(2, *self.layout.flat.shape)
        for weight, place in self._places.items():
            for flat, own in zip(self._moments, self.optimizer.moments(weight), strict=True):
                flat.view(-1)[place] = own
        self.optimizer.lend(self.layout.flat, *self._moments)

    def _return_moments(self) -> None:
        for weight, place in self._places.items():
            for flat, own in zip(self._moments, self.optimizer.moments(weight), strict=True):
                own.copy_(flat.take(place))


def layout_for(model: Model) -> Any:
    return FusedMonotone(model) if isinstance(model, MonotoneIRT) else FusedMemory(model)


def _places(model: Model, layout: Any) -> dict[Tensor, Tensor]:
    """For each weight but the tables, the place in the flat tensor of each of its numbers."""
    tables = set(layout.tables)
    small = [weight for weight in model.parameters() if weight not in tables]
    places: dict[Tensor, Tensor] = {weight: torch.full(weight.shape, -1) for weight in small}
    owners = {weight.untyped_storage().data_ptr(): weight for weight in small}
    every_place = torch.arange(layout.flat.numel())
    for own, copy in layout.pairs:
        weight = owners[own.untyped_storage().data_ptr()]
        found = _same_view(copy, layout.flat, every_place)
        _same_view(own, weight, places[weight]).copy_(found)
    for name, weight in model.named_parameters():
        if weight in places and places[weight].min() < 0:
            raise proof.MismatchError(f"it does not know the weight {name}")
    return places


def _same_view(view: Tensor, base: Tensor, other: Tensor) -> Tensor:
    """Is to `other` what `view` is to `base`."""
    offset = (view.data_ptr() - base.data_ptr()) // base.element_size()
    return other.as_strided(view.shape, view.stride(), offset)


def _dense(gradient: Any) -> Tensor:
    values = torch.from_numpy(gradient.values)
    if gradient.rows is None:
        return values
    dense = torch.zeros(gradient.weight.shape)
    dense[torch.from_numpy(gradient.rows)] = values[:, : dense.shape[1]]
    return dense
