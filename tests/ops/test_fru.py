import pytest
import torch

from deepirt.ops.fru import fru_scan
from deepirt.ops.fru.reference import reference_fru
from ops.cases import assert_same, offsets_of


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("d", "lengths"), [(1, [4]), (19, [1, 30, 1, 2, 7, 7]), (64, [3, 9])])
def test_the_kernel_equals_the_reference(d, lengths, threads, monkeypatch):
    monkeypatch.setattr("deepirt.ops.fru.cpu.count_parts", lambda work: threads)
    torch.manual_seed(0)
    forget, update = torch.randn(2, sum(lengths), d)
    weight = torch.randn(2, d, d) / d**0.5
    state = torch.randn(len(lengths), d)
    assert_same(fru_scan, reference_fru, forget, update, weight, state, offsets_of(lengths))


@pytest.mark.parametrize("scan", [fru_scan, reference_fru])
def test_no_chain_gives_nothing(scan):
    nothing = torch.zeros(0, 4)
    response, last = scan(nothing, nothing, torch.ones(2, 4, 4), nothing, torch.tensor([0]))
    assert response.shape == last.shape == (0, 4)
