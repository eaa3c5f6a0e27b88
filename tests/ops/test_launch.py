import ast
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import support
from deepirt.ops.runtime.launch import assign_students, parallel

SCAN = """
import torch
from deepirt.ops.memory import memory_scan
torch.set_num_threads(3)
steps = torch.zeros(4000, dtype=torch.int64)
table, first = torch.rand(1, 64), torch.rand(1, 64, 64)
memory_scan(table, table, table, first, steps, steps, torch.tensor([0, 2000, 4000]))
print("threads", torch.get_num_threads())
"""


def run(*args, **env):
    return support.run(sys.executable, *args, env=os.environ | env)


@parallel
def scale(thread, threads, values, factor, out):
    for i in range(thread, len(values), threads):
        out[i] = values[i] * factor


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_call_runs_the_code_for_its_own_types(threads):
    whole = np.arange(14)
    calls = [(whole, 3), (whole, 0.5), (whole.astype(np.float32), 3), (whole[::2], 3), (whole, 2)]
    for values, factor in calls:
        out = np.full(len(values), np.nan)
        scale(threads, values, factor, out)
        np.testing.assert_array_equal(out, values * factor)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_students_go_longest_first_to_the_thread_with_least_work(threads):
    rng = np.random.default_rng(threads)
    for count in 0, 1, 5, 60:
        lengths = rng.integers(0, 12, count)
        expected = [[] for _ in range(threads)]
        for student in np.argsort(-lengths, kind="stable"):
            min(expected, key=lambda own: sum(lengths[own] + 1)).append(student)
        students, bounds = assign_students(lengths, threads)
        assert [list(own) for own in np.split(students, bounds[1:-1])] == expected


@parallel
def allocate(thread, threads, sizes):
    sizes[thread] = np.ones(sizes[thread]).sum()


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[2**58], [2**58, 1], [1, 2**58]])
def test_a_kernel_without_memory_is_an_error_on_any_thread(sizes):
    with pytest.raises(MemoryError):
        allocate(len(sizes), np.array(sizes))


@parallel
def refuse(thread, threads, wrong):
    if thread == wrong:
        raise ValueError("refused by", thread)


@pytest.mark.slow
@pytest.mark.parametrize(("threads", "wrong"), [(1, 0), (3, 0), (3, 2)])
def test_an_exception_on_any_thread_keeps_its_cause(threads, wrong):
    with pytest.raises(ValueError, match="refused by") as caught:
        refuse(threads, wrong)
    assert caught.value.args == ("refused by", wrong)
    refuse(threads, -1)  # the pool still works


def test_no_kernel_takes_a_whole_power():
    """Numba's is compiled with its first caller's flags, so a seed's result would follow the order
    in which kernels were compiled."""
    powers = [
        f"{path}:{node.lineno}"
        for path in (support.ROOT / "src").rglob("*.py")
        for function in ast.walk(ast.parse(path.read_bytes()))
        if {"kernel", "parallel"} & set(map(ast.unparse, getattr(function, "decorator_list", ())))
        for node in ast.walk(function)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)
        if "." not in ast.unparse(node.right)
    ]
    assert not powers


@pytest.mark.slow
def test_compiled_code_is_cached_and_torch_keeps_its_threads():
    run("-c", SCAN)
    watch = "from numba.core import event\nwith event.install_recorder('numba:run_pass') as seen:"
    second = run("-c", f"{watch} exec({SCAN!r})\nprint('passes', len(seen.buffer))")
    assert "passes 0" in second
    assert "threads 3" in second


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_can_still_scan():
    fork = f"import os\nif not os.fork():\n    {SCAN.splitlines()[-2]}\n    os._exit(0)\n"
    assert "child 0" in run("-c", SCAN + fork + "print('child', os.wait()[1])")


@pytest.mark.slow
def test_the_pool_of_machines_without_openmp_gives_the_same():
    code = f"""
import numba, torch
preferred = numba.config.THREADING_LAYER_PRIORITY
torch.manual_seed(0)
{SCAN.replace("memory_scan(", "reads, _ = memory_scan(")}
assert numba.threading_layer() == "workqueue"
assert numba.config.THREADING_LAYER_PRIORITY == preferred
torch.set_num_threads(1)
alone, _ = memory_scan(table, table, table, first, steps, steps, torch.tensor([0, 2000, 4000]))
print("same", torch.equal(reads, alone))
"""
    assert "same True" in run("-c", code, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS="2")


@pytest.mark.slow
def test_kernels_on_a_cpu_without_wide_vectors():
    tests = str(Path(__file__).with_name("test_kernels.py"))
    chosen = "1-threads and (test_memory_scan or test_dense or test_product)"
    run("-m", "pytest", tests, "-k", chosen, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
