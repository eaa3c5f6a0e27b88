"""Compiled kernels are kept on disk, and are never stale."""

import ast
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.caching import NullCache

from deepirt.kernels import folders, kernel
from support import ROOT, bound_by_permissions, read_only

PACKAGE = ROOT / "src" / "deepirt"
SCRIPT = """
from deepirt.kernels import kernel
from deepirt.ops.runtime.simd import LANES, splat, tanh, total

@kernel
def call(x):
    return total(tanh(splat(x))) / LANES

print(f"{call(0.5):.3f}", "loaded" if call.stats.cache_hits else "compiled")
"""
SCRIPT_RUN = [sys.executable, "-B", "-m", "script"]


def install(name):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE, Path(name, "deepirt"), ignore=ignored)
    Path(name, "script.py").write_text(SCRIPT)
    Path("home").mkdir(exist_ok=True)


def run_script(name, command=SCRIPT_RUN):
    env = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    env |= {"PYTHONPATH": name, "HOME": str(Path("home").absolute())}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_equal_sources_share_their_kernels_and_an_edit_leaves_none_stale():
    install("checkout")
    install("wheel")
    assert run_script("checkout").stdout == "0.462 compiled\n"

    unrelated = Path("wheel/deepirt/ops/runtime/matmul.py")
    unrelated.write_text(unrelated.read_text("utf-8") + "\nEDITED = True\n", "utf-8")
    assert run_script("wheel").stdout == "0.462 loaded\n"

    simd = Path("wheel/deepirt/ops/runtime/simd.py")
    before = simd.stat()
    simd.write_bytes(simd.read_bytes().replace(b"sigmoid(2 * x) - 1", b"sigmoid(2 * x) - 0"))
    os.utime(simd, ns=(before.st_atime_ns, before.st_mtime_ns))  # same size, same date
    assert run_script("wheel").stdout == "1.462 compiled\n"


@pytest.mark.slow
def test_kernels_run_where_nothing_can_be_written():
    install("site")
    with read_only("site", "home"):
        done = run_script("site", bound_by_permissions(*SCRIPT_RUN))
    assert done.stdout == "0.462 compiled\n"
    (warning,) = done.stderr.splitlines()
    assert "Permission denied" in warning
    assert "NUMBA_CACHE_DIR" in warning


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    folders.folder_for.cache_clear()
    yield tmp_path / "deepirt"
    folders.folder_for.cache_clear()


def first_field(pair):
    return pair.first


class Pair(NamedTuple):
    first: int
    second: int


def test_a_damaged_file_is_compiled_again(cache):
    assert kernel(first_field)(Pair(1, 2)) == 1
    (file,) = cache.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:100])
    for is_loaded in False, True:
        compiled = kernel(first_field)
        assert compiled(Pair(1, 2)) == 1
        assert bool(compiled.stats.cache_hits) == is_loaded


def test_a_callers_tuple_may_reorder_its_fields(cache, monkeypatch):
    assert kernel(first_field)(Pair(first=1, second=2)) == 1

    class Reordered(NamedTuple):
        second: int
        first: int

    Reordered.__name__ = Reordered.__qualname__ = "Pair"
    monkeypatch.setitem(globals(), "Pair", Reordered)
    assert kernel(first_field)(Pair(first=1, second=2)) == 1


def test_only_the_latest_used_folders_are_kept(cache, tmp_path):
    def use(version):
        file = tmp_path / f"{version}.py"
        file.write_text(f"VERSION = {version}")
        os.utime(file, (0, 0))
        folders.folder_for.cache_clear()
        return folders.folder_for("module", str(file))

    used = [use(version) for version in range(folders.KEPT)]
    for age, folder in enumerate(used):
        os.utime(folder, (age, age))
    use(0)
    newest = use(folders.KEPT)
    assert set((cache / "module").iterdir()) == {used[0], *used[2:], newest}


def test_a_file_edited_after_the_start_is_not_trusted_to_match_the_code_in_memory(cache, tmp_path):
    file = tmp_path / "edited.py"
    file.write_text("")
    os.utime(file, (time.time(), time.time()))
    assert folders.folder_for("edited", str(file)) is None


def test_other_peoples_functions_keep_numbas_own_cache():
    theirs = numba.njit(cache=True)(first_field)
    assert not isinstance(theirs._cache, NullCache)
    assert "deepirt/kernels" not in theirs.stats.cache_path


def zeros_summed(count):
    return np.zeros(count).sum() + max(count, 2)


def test_other_peoples_functions_can_call_what_was_compiled_for_ours(cache):
    ours = kernel(zeros_summed)
    assert ours(3) == 3
    theirs = numba.njit(error_model="numpy", fastmath={"contract"})(zeros_summed)
    assert theirs(4) == 4
    assert numba.njit(lambda count: ours(count) + 1)(5) == 6
    with pytest.raises(ValueError, match="negative dimensions"):
        ours(-1)


def imported_files(path):
    modules = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    stems = [PACKAGE.parent.joinpath(*module.split(".")) for module in modules]
    files = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
    return {file for file in files if file.is_file() and file.is_relative_to(PACKAGE)}


def test_every_import_in_the_package_counts_as_a_dependency():
    for path in PACKAGE.rglob("*.py"):
        assert imported_files(path) <= folders.dependencies(path), path


def test_every_kernel_goes_through_the_one_decorator():
    paths = [path for path in PACKAGE.rglob("*.py") if "njit" in path.read_text("utf-8")]
    assert not paths
