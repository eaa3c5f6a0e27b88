"""On a busy machine idle threads stop spinning, and no result changes."""

import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import deepirt
from deepirt.ops.runtime import crowding, launch
from deepirt.ops.runtime.crowding import Usage

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it watches only on Linux")


def pretend(monkeypatch, *usages):
    def glance(done, least):
        done.wait(0.001)
        return usages

    monkeypatch.setattr(crowding, "_glance", glance)


def threads_alive():
    return {thread.name for thread in Path("/proc/self/task").iterdir()}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_two_threads_that_share_a_core_are_found_to_be_crowded():
    core = min(os.sched_getaffinity(0))
    done = threading.Event()

    def work():
        os.sched_setaffinity(threading.get_native_id(), {core})
        values = np.ones(1_000_000)
        while not done.is_set():
            np.sin(values)  # which lets go of the interpreter

    workers = [threading.Thread(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    try:
        with crowding.watched():
            wait_until(crowding.has_one_core)
    finally:
        done.set()
    assert not crowding.has_one_core()


def test_openmp_gets_more_threads_than_cores_and_loses_them_afterwards(monkeypatch):
    pretend(monkeypatch, *[Usage(running=0.8, waiting=0.2)] * 4)
    before = threads_alive()
    cores = len(os.sched_getaffinity(0))
    with crowding.watched():
        wait_until(lambda: len(threads_alive() - before) >= cores + 2)  # with watcher and holder
        assert not crowding.has_one_core()
    wait_until(lambda: not threads_alive() - before)


@pytest.mark.parametrize("usages", [[Usage(1, 0), Usage(0.95, 0.05)], [Usage(0.5, 0.5)]])
def test_a_quiet_machine_or_a_single_thread_is_left_alone(monkeypatch, usages):
    pretend(monkeypatch, *usages)
    held = []
    monkeypatch.setattr(crowding, "_hold_team", lambda *given: held.append(given))
    with crowding.watched():
        time.sleep(0.03)
    assert not held


@pytest.mark.parametrize("model", ["deep_irt", "dkt"])
def test_crowding_changes_no_bit_of_the_weights(answers, model, monkeypatch):
    monkeypatch.setattr(launch, "WORK_PER_PART", 1)
    weights = []
    for usage in Usage(1, 0), Usage(0.5, 0.5):
        pretend(monkeypatch, usage, usage)
        tracer = deepirt.fit(answers, model, {"refit_epochs": 1, "threads": 2})
        weights.append(tracer.ensemble.models[0].state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)
