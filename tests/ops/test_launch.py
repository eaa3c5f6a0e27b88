import os
import subprocess
import sys
from pathlib import Path

SCAN = """
import torch
from deepirt.ops.memory import memory_scan
torch.set_num_threads(3)
steps = torch.zeros(4000, dtype=torch.int64)
table = torch.rand(1, 64)
memory_scan(table, table, table, torch.rand(1, 64, 64), steps, steps, torch.tensor([0, 2000, 4000]))
print("threads", torch.get_num_threads())
"""


def run(*args, **env):
    done = subprocess.run(
        [sys.executable, *args], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_compiled_code_is_cached_and_torch_keeps_its_threads():
    run("-c", SCAN)
    second = run("-c", SCAN, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in second
    assert "data saved" not in second
    assert "threads 3" in second


def test_kernels_on_a_cpu_without_wide_vectors():
    tests = str(Path(__file__).with_name("test_kernels.py"))
    chosen = "1-threads and (test_memory_scan or test_dense)"
    run("-m", "pytest", tests, "-k", chosen, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
