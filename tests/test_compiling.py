"""A first run shares its compiling with a copy of the process."""

import multiprocessing
import time
from pathlib import Path

import pytest

from deepirt.cli import compiling, config, forking
from deepirt.fast.fused_step import FUSABLE
from deepirt.ops.adam.optimizer import Adam
from deepirt.training.settings import Settings

pytestmark = pytest.mark.skipif(not forking.CAN_FORK, reason="no fork")


@pytest.mark.parametrize("cls", FUSABLE)
def test_the_rehearsal_takes_a_whole_step(cls, monkeypatch):
    """In the copy, its failure would be silent."""
    steps = []
    monkeypatch.setattr(Adam, "descend", lambda _, gradients: steps.append(gradients))
    compiling._take_a_step(cls)
    assert len(steps) == 1


@pytest.mark.parametrize(
    ("setting", "is_compiled", "copies"),
    [("seed=0", False, 1), ("seed=0", True, 0), ("model=dkt", False, 0), ("fast=false", False, 0)],
)
def test_a_copy_starts_only_where_it_helps_and_never_outlives_the_run(
    setting, is_compiled, copies, monkeypatch
):
    if is_compiled:
        Path("kernel.nbc").touch()
    monkeypatch.setattr(compiling, "folder_for", lambda *_: Path.cwd())
    monkeypatch.setattr(compiling, "_take_a_step", lambda _: time.sleep(600))
    settings = Settings.parse(config.compose([setting, "threads=2"]))
    before = set(multiprocessing.active_children())
    with compiling.beside(settings):
        assert len(set(multiprocessing.active_children()) - before) == copies
    assert set(multiprocessing.active_children()) <= before
