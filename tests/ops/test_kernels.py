"""Each fused kernel against its plain reference, which runs in float64."""

import numpy as np
import pytest
import torch

from deepirt.ops.attention import attend_next, attention, reference_attention
from deepirt.ops.attention.reference import reference_attend_next
from deepirt.ops.dense import dense, reference_dense
from deepirt.ops.lookup import lookup_dot, reference_lookup_dot
from deepirt.ops.lstm import lstm_scan, reference_lstm
from deepirt.ops.memory import memory_scan, reference_scan
from deepirt.ops.runtime import launch, matmul
from deepirt.ops.runtime.dispatch import references
from ops.cases import assert_same, attention_inputs, lstm_inputs, offsets_of, scan_inputs

SIZES = [
    (1, 7, [1]),
    (1, 1, [3, 1, 2]),
    (5, 7, [1, 40, 0, 200, 13]),
    (20, 100, [66, 3, 150]),
    (3, 16, [4000, 1]),
    (50, 33, [9] * 11),
]


@pytest.fixture(autouse=True, params=[1, 3], ids="{}-threads".format)
def threads(request, monkeypatch):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    monkeypatch.setattr(launch, "WORK_PER_PART", 1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


@pytest.mark.slow
@pytest.mark.parametrize(("slots", "width", "lengths"), SIZES)
@pytest.mark.parametrize("shared", [True, False])
def test_memory_scan(slots, width, lengths, shared):
    args = scan_inputs(slots, width, lengths, 1 if shared else len(lengths))
    assert_same(memory_scan, reference_scan, *args)


@pytest.mark.parametrize("seed", range(12))
def test_memory_scan_at_random_sizes_with_one_output_used(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 30, rng.integers(1, 9)).tolist()
    args = scan_inputs(int(rng.integers(1, 12)), int(rng.integers(1, 70)), [*lengths, 2], 1)
    used = seed % 2
    assert_same(lambda *a: memory_scan(*a)[used], lambda *a: reference_scan(*a)[used], *args)


@pytest.mark.parametrize("scan", [memory_scan, reference_scan])
def test_worked_example(scan):
    weight = torch.tensor([[0.25, 0.75]])
    erase = torch.tensor([[0.5]])
    add = torch.tensor([[1.0]])
    first = torch.tensor([[[4.0], [8.0]]])
    steps = torch.tensor([0, 0])
    reads, _ = scan(weight, erase, add, first, steps, steps, torch.tensor([0, 2]))
    # After one write the slots hold 4 × 0.875 + 0.25 and 8 × 0.625 + 0.75.
    assert reads.flatten().tolist() == [7.0, 0.25 * 3.75 + 0.75 * 5.75]


@pytest.mark.slow
@pytest.mark.parametrize(("_", "size", "lengths"), SIZES)
def test_lstm(_, size, lengths):
    assert_same(lstm_scan, reference_lstm, *lstm_inputs(size, lengths))


@pytest.mark.parametrize("lengths", [[1, 1, 1], [1, 90, 2, 40]])
def test_lstm_of_new_students(lengths):
    table, weight, state, *steps = lstm_inputs(7, lengths)

    def from_zeros(scan):
        return lambda table, weight: scan(table, weight, table.new_zeros(state.shape), *steps)

    assert_same(from_zeros(lstm_scan), from_zeros(reference_lstm), table, weight)


def test_lstm_equals_torchs_own():
    lstm = torch.nn.LSTM(6, 5, bias=False)
    answer = torch.randint(6, (20,))
    with torch.no_grad():
        after, (_, cell) = lstm(torch.eye(6)[answer])
        weights = lstm.weight_ih_l0.T, lstm.weight_hh_l0.T
        before, last = lstm_scan(*weights, torch.zeros(1, 2, 5), answer, offsets_of([20]))
    torch.testing.assert_close(before[1:], after[:-1])
    torch.testing.assert_close(last[0], torch.stack([after[-1], cell[0]]))


@pytest.mark.parametrize("mode", [matmul.SET, matmul.ADD])
def test_product_at_random_sizes_touches_only_its_own_rows(mode):
    rng = np.random.default_rng(0)
    for _ in range(300):
        m, k, n = rng.integers([0, 0, 1], [20, 150, 150])
        a, b, c = (rng.normal(size=x).astype(np.float32) for x in [(2 * k, m), (k, n), (m + 2, n)])
        a = a[::2].T
        expected = c.astype(np.float64)
        expected[1:-1] = expected[1:-1] * mode + a.astype(np.float64) @ b
        if mode == matmul.SET:
            c[1:-1] = np.nan
        packed = matmul.pack(b)
        np.testing.assert_array_equal(matmul.pack_transposed(b.T.copy()), packed)
        matmul.product(c[1:-1], a, packed, mode)
        np.testing.assert_allclose(c, expected, atol=1e-4)


@pytest.mark.parametrize(("rows", "k", "n"), [(1, 1, 1), (2, 7, 33), (301, 100, 50), (9, 260, 16)])
@pytest.mark.parametrize("activation", ["linear", "sigmoid", "tanh"])
@pytest.mark.parametrize("head", [False, True])
def test_dense(rows, k, n, activation, head):
    bias = torch.randn(4, n) if head else torch.randn(n)
    extra = (torch.randint(4, (rows,)), torch.randn(n)) if head else (None, None)
    args = torch.randn(rows, k), torch.randn(k, n) / k**0.5, bias, activation, *extra
    assert_same(dense, reference_dense, *args)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh"])
def test_activations_saturate_and_pass_nan_on(activation):
    x = torch.tensor([-torch.inf, -1e4, -30, -1e-3, 0, 5, 90, torch.inf, torch.nan])[:, None]
    found = dense(x, torch.ones(1, 1), torch.zeros(1), activation)
    torch.testing.assert_close(found, getattr(x, activation)(), atol=3e-7, rtol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("heads", "size", "lengths", "past", "window"),
    [
        (1, 1, [1], [0], 5),
        (2, 7, [3, 40, 1, 17], [0, 0, 0, 0], 200),
        (4, 16, [130, 33], [20, 32], 50),
        (3, 40, [9, 70], [8, 0], 4),
    ],
)
@pytest.mark.parametrize("lag", [0, 1])
def test_attention(heads, size, lengths, past, window, lag):
    args = *attention_inputs(heads, size, lengths, past, window), lag
    assert_same(attention, reference_attention, *args)


@pytest.mark.parametrize(("heads", "size", "questions"), [(1, 1, 1), (3, 7, 70), (2, 40, 17)])
@pytest.mark.parametrize("lag", [0, 1])
def test_each_alternative_attends_as_if_it_were_the_next_step(heads, size, questions, lag):
    past = torch.tensor([0, 1, 19, 20])
    key, value = torch.randn(2, len(past), questions, heads * size)
    cache = torch.randn(len(past), 20, 2 * heads * size)
    args = key, value, torch.rand(heads), cache, past, lag
    torch.testing.assert_close(attend_next(*args), reference_attend_next(*args))


def test_attention_follows_the_formula():
    key = torch.randn(5, 3)
    value = torch.randn(5, 3)
    rate = torch.tensor([0.7])
    scores = key[:4] @ key[4] / 3**0.5  # the last step attends to those before it
    first = scores.softmax(0)
    distance = torch.stack([(4 - t) * first[t + 1 :].sum() for t in range(4)])
    expected = (scores * (-rate * distance.sqrt()).exp()).softmax(0) @ value[:4]
    found = attention(key, value, rate, offsets_of([5]), torch.tensor([0]), 200, 1)
    torch.testing.assert_close(found[4], expected)
    assert not found[0].any()


@pytest.mark.parametrize("width", [1, 15, 16, 100])
def test_lookup_dot(width):
    args = torch.randn(30, width), torch.randn(4, width + 1), torch.randint(4, (30,))
    assert_same(lookup_dot, reference_lookup_dot, *args)


@pytest.mark.parametrize("wrong", range(4))
def test_these_comparisons_notice_an_error_of_one_percent_in_a_small_gradient(wrong):
    def right_scan(*args):
        return reference_scan(*args)[0] * 1e-6

    def wrong_scan(*args):
        args[wrong].register_hook(lambda gradient: gradient * 1.01)
        return right_scan(*args)

    args = scan_inputs(3, 5, [4, 2], 1)
    assert_same(right_scan, right_scan, *args)
    with pytest.raises(AssertionError):
        assert_same(wrong_scan, right_scan, *args)


def test_within_references_no_operation_takes_its_kernel(monkeypatch):
    key, value = torch.randn(2, 1, 3, 4)
    calls = [
        (memory_scan, scan_inputs(3, 5, [4, 2], 1)),
        (lstm_scan, lstm_inputs(3, [4, 2])),
        (attention, (*attention_inputs(2, 3, [4], [0], 5), 1)),
        (attend_next, (key, value, torch.rand(2), torch.randn(1, 5, 8), torch.tensor([2]), 1)),
        (dense, (torch.randn(2, 3), torch.randn(3, 4), torch.randn(4))),
        (lookup_dot, (torch.randn(2, 3), torch.randn(2, 4), torch.tensor([1, 0]))),
    ]
    expected = [operation(*args) for operation, args in calls]

    def refuse(*_, **__):
        raise LookupError("every kernel takes its tensors as arrays")

    monkeypatch.setattr(torch.Tensor, "numpy", refuse)
    for (operation, args), want in zip(calls, expected, strict=True):
        with references():
            found = operation(*args)
        with pytest.raises(LookupError):
            operation(*args)
        torch.testing.assert_close(found, want)
