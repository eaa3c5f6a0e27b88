"""The pieces of the first and last pass. Each works on a block of rows while it is in cache."""

from numpy import ndarray

from deepirt.kernels import kernel
from deepirt.ops.memory_step.arrays import Projection, Table
from deepirt.ops.runtime.matmul import ADD, DEPTH, SET, pack_transposed, product
from deepirt.ops.runtime.simd import (
    AHEAD,
    LANES,
    add_to,
    among,
    clear,
    exp,
    larger,
    largest,
    load,
    prefetch,
    splat,
    store,
    total,
)


@kernel
def blocks(count: int, thread: int, threads: int) -> list[tuple[int, int]]:
    """The start and stop of each of this thread's blocks, among `count` rows."""
    start = count * thread // threads
    stop = count * (thread + 1) // threads
    return [(at, min(at + DEPTH, stop)) for at in range(start, stop, DEPTH)]


@kernel
def project(bags: Projection, packed: ndarray, start: int, y: ndarray) -> None:
    """Embeds the bags from `start` on, and fills y [block, n] with their projections.

    `packed` is the layer, from `pack`.
    """
    embeddings = bags.embeddings
    tag = bags.tag
    share = bags.share
    offsets = bags.offsets[start:]
    x = bags.x[start : start + len(y)]
    k = embeddings.shape[1]
    for b in range(len(x)):
        for at in range(offsets[b], offsets[b + 1]):
            prefetch(embeddings, tag[min(at + AHEAD, len(tag) - 1)])
            for j in range(0, k, LANES):
                summed = load(x, b, j) if at > offsets[b] else splat(0)
                store(x, b, j, summed + share[at] * load(embeddings, tag[at], j))
        for j in range(0, y.shape[1], LANES):
            store(y, b, j, load(packed, k, j))  # the bias
    product(y, x[:, :k], packed, ADD)


@kernel
def transpose_layer(layer: ndarray) -> ndarray:
    """A layer's weights without the bias, as `project_back` takes them."""
    return pack_transposed(layer[:-1])


@kernel
def project_back(x: ndarray, d_y: ndarray, transposed: ndarray, d_layer: ndarray) -> None:
    """Adds to `d_layer`, and replaces x by its gradient, whose rows are then already in cache."""
    k = len(d_layer) - 1
    for j in range(0, d_layer.shape[1], LANES):
        d_bias = load(d_layer, k, j)
        for b in range(len(d_y)):
            d_bias += load(d_y, b, j)
        store(d_layer, k, j, d_bias)
    product(d_layer[:k], x[:, :k].T, d_y, ADD)
    product(x, d_y[:, : len(transposed)], transposed, SET)


@kernel
def softmax(questions: ndarray, q: int, slots: int) -> None:
    """Equation 4, in place, over the first `slots` columns of row q."""
    top = splat(-1e30)
    for j in range(0, slots, LANES):
        top = larger(top, load(questions, q, j) + (among(j, slots) - 1) * 1e30)
    most = largest(top)
    summed = splat(0)
    for j in range(0, slots, LANES):
        mask = among(j, slots)
        row = load(questions, q, j)
        term = mask * exp(row - most)
        store(questions, q, j, term + (1 - mask) * row)
        summed += term
    scale = 1 / total(summed)
    for j in range(0, slots, LANES):
        mask = among(j, slots)
        store(questions, q, j, load(questions, q, j) * (mask * scale + (1 - mask)))


@kernel
def softmax_back(questions: ndarray, d_questions: ndarray, slots: int) -> None:
    """In each row, replaces the gradient of the attention weights by that of their logits."""
    for q in range(len(questions)):
        summed = splat(0)
        for j in range(0, slots, LANES):
            summed += among(j, slots) * load(questions, q, j) * load(d_questions, q, j)
        expected = total(summed)
        for j in range(0, slots, LANES):
            mask = among(j, slots)
            w = load(questions, q, j)
            d_w = load(d_questions, q, j)
            store(d_questions, q, j, mask * w * (d_w - expected) + (1 - mask) * d_w)


@kernel
def sum_gradients(table: Table, start: int, summed: ndarray) -> None:
    """Fills `summed` with the gradients of the rows from `start` on, over all threads."""
    used = table.used
    threads, rows, width = table.gradients.shape
    gradients = table.gradients.reshape(-1, width)
    clear(summed)
    for thread in range(threads):
        for n in range(len(summed)):
            # An unused row gets a loop of no turns.
            for j in range(0, width * used[thread, start + n], LANES):
                add_to(summed, n, j, load(gradients, thread * rows + start + n, j))
