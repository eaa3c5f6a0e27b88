"""Two CPU processes."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import deepirt
from deepirt.cli import config
from deepirt.data.batches import Sequences
from deepirt.training import job
from deepirt.training.lightning.datamodule import AnswersModule
from deepirt.training.settings import Settings
from deepirt.training.task import Task
from support import TRAIN, run

DDP = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=2", "hydra.run.dir=run"]


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")


@pytest.mark.slow
@pytest.mark.parametrize(("students", "model"), [(10, "monotone_irt"), (77, "deep_irt")])
def test_two_processes_score_as_one_does(students, model):
    """With ten students, a single one validates, so one rank has nothing to score."""
    settings = (
        f"data.students={students}",
        f"model={model}",
        "data.batch_size=4",
        "trainer.max_epochs=3",
    )
    command = (
        [sys.executable, "-m", "deepirt", "train", "data.fold=4"]
        if students == 10
        else [*TRAIN, "refit=true"]
    )
    assert run(*command, *DDP, *settings, timeout=300).count("Saved in") == 1
    tracer, history = deepirt.load("run"), pd.read_csv("run/history.csv")
    best = history.iloc[tracer.metrics["best_epoch"] - 1]
    for name in "auc", "accuracy", "loss":  # by two ranks in training, and by one afterwards
        assert best[f"val_{name}"] == pytest.approx(tracer.metrics["val"][name], abs=1e-5)
    assert tracer.score() == pytest.approx(json.loads(Path("run/metrics.json").read_text())["test"])
    found = pd.read_parquet("run/predictions.parquet").query("part == 'test'")
    assert (
        len(found.drop_duplicates(["student", "step"])) == len(found) == round(0.3 * students) * 50
    )
    assert len(list(Path("run/wandb").glob("offline-run-*"))) == 1


@pytest.mark.slow
def test_ranks_exchange_only_the_rows_they_use_and_train_as_one_process_does():
    for ranks in 1, 2:
        run(sys.executable, Path(__file__).with_name("long_tables.py"), ranks, timeout=600)
    alone, first, second = (torch.load(f"{name}.pt") for name in ("0-of-1", "0-of-2", "1-of-2"))
    for case, (weights, most_rows) in first.items():
        torch.testing.assert_close(weights, second[case][0], rtol=0, atol=0, msg=case)
        torch.testing.assert_close(weights, alone[case][0], rtol=0, atol=1e-5, msg=case)
        assert (most_rows > 0) == (case != "another optimizer")
    assert first["single tags"][1] <= 4 * 12  # a rank's answers in a batch


@pytest.mark.parametrize("size", [["data.batch_size=8"], ["data.batch_answers=400"]])
def test_ranks_share_each_batch_evenly(size):
    overrides = ["data=simulated_bkt", "data.window=70", *size]
    settings = Settings.parse(config.compose(overrides))
    log, parts, model = job.check(settings)
    task = Task(log, Sequences(log, model.vocabulary), parts.train, None, 1, settings)
    epochs = [AnswersModule(task, model, 3, False).epoch(0, rank) for rank in range(3)]
    sizes = np.array([[part.size for part in epoch] for epoch in epochs])
    assert np.ptp(sizes, axis=0).max() <= 70
    assert sorted(np.concatenate([part.answers() for epoch in epochs for part in epoch])) == sorted(
        parts.train.answers()
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
@pytest.mark.parametrize("items", [50, 20_000])
def test_a_killed_worker_ends_the_run_and_leaves_the_checkpoint(items):
    command = [*TRAIN, *DDP, "logger=csv", "patience=1000", "trainer.max_epochs=1000"]
    command += [f"data.items={items}", "data.answers=50", "data.tag=item"]
    process, deadline = (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True),
        time.monotonic() + 300,
    )
    while not Path("run/history.csv").exists():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)
    run("kill", "-9", *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "error: Another process of this run has stopped" in errors
    assert "Traceback" not in errors
    assert torch.load("run/fit.ckpt")["history"]


@pytest.mark.slow
def test_a_wrong_network_interface_is_named(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "nosuch0")
    command = [*TRAIN, *DDP, "experiment=smoke", "logger=csv"]
    errors = subprocess.run(command, capture_output=True, text=True, timeout=300).stderr
    assert "cannot communicate" in errors
    assert "nosuch0" in errors
    assert "Traceback" not in errors
