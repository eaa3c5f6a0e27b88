"""ReKT's forget-response-update unit (Shen et al. 2024), along ragged chains of steps."""

from torch import Tensor

from deepirt.ops.fru.cpu import FusedFru
from deepirt.ops.fru.reference import reference_fru
from deepirt.ops.runtime.dispatch import is_fusable


def fru_scan(
    forget: Tensor, update: Tensor, weight: Tensor, state: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns each row's response [rows, d], and each chain's last state [chains, d].

    forget, update: [rows, d], what each gate takes from outside the state, its bias included.
    weight: [2, d, d], what the two gates take from the state and from the response.
    state: [chains, d], at the start. offsets: [chains + 1], into the rows.
    """
    if is_fusable(forget):
        return FusedFru.apply(forget, update, weight, state, offsets)
    return reference_fru(forget, update, weight, state, offsets)
