"""Lightning's callbacks, loggers and schedules take effect, on the fused and the plain path."""

import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import deepirt
from deepirt.data.batches import Batch
from deepirt.data.parts import Part
from deepirt.data.settings import DataSettings
from deepirt.training.lightning import paths
from deepirt.training.lightning.datamodule import count_batches
from deepirt.training.settings import spans_processes
from support import SMOKE, quick, weights

both_paths = pytest.mark.parametrize("path", ["fused", "plain"])
SEEN = []
STEPS = 9  # in an epoch: 33 training students, 4 in a batch


@pytest.fixture(autouse=True)
def nothing_seen():
    SEEN.clear()


def fit(answers, path, run_dir=None, callback=None, **settings):
    if callback:
        settings["+callbacks.mine._target_"] = f"{__name__}:{callback.__name__}"
    tracer = quick(answers, run_dir=run_dir, data__batch_size=4, fast=path == "fused", **settings)
    assert tracer.metrics["path"] == path
    return tracer


class SeesEpochs(pl.Callback):
    def on_train_epoch_end(self, trainer, module):
        metrics = {name: x.item() for name, x in trainer.callback_metrics.items()}
        SEEN.append((trainer.global_step, metrics["train_loss"], metrics["val_auc"]))
        trainer.should_stop = trainer.current_epoch == 2


class ClampsEachBatch(pl.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        assert isinstance(batch, Batch)
        SEEN.append((trainer.global_step, outputs["loss"].item()))
        head = module.model.head
        head.readout.data = head.readout.data.clamp(-0.1, 0.1)
        module.model.keys.weight.data = module.model.keys.weight.data.clamp(-0.1, 0.1)


class SeesGradients(pl.Callback):
    def on_after_backward(self, trainer, module):
        SEEN.append(module.model.head.readout.grad.norm().item())


class Freezes(pl.Callback):
    def on_train_epoch_end(self, trainer, module):
        module.model.head.requires_grad_(False)


class Dies(pl.Callback):
    armed = False

    def on_train_epoch_start(self, trainer, module):
        if Dies.armed and trainer.current_epoch == 3:
            raise deepirt.DeepIRTError("The machine is gone.")


@both_paths
def test_a_callback_sees_each_epoch_and_can_stop_training(path, answers):
    tracer = fit(answers, path, callback=SeesEpochs, trainer__max_epochs=9)
    history = pd.DataFrame(tracer.history)
    assert history["step"].tolist() == [STEPS, 2 * STEPS, 3 * STEPS]
    expected = history[["step", "train_loss", "val_auc"]].to_numpy().ravel()
    assert [x for row in SEEN for x in row] == pytest.approx(expected.tolist())


def test_a_callback_sees_each_batch_and_can_change_weights(answers):
    fused = fit(answers, "fused", callback=ClampsEachBatch, optimizer__eps=1e-4)
    plain = fit(answers, "plain", callback=ClampsEachBatch, optimizer__eps=1e-4)
    steps, losses = zip(*SEEN, strict=True)
    assert steps == 2 * tuple(range(1, 2 * STEPS + 1))
    assert losses[: 2 * STEPS] == pytest.approx(losses[2 * STEPS :], abs=1e-4)
    assert fused.ensemble.models[0].head.readout.abs().max() <= 0.1
    torch.testing.assert_close(weights(fused), weights(plain), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"+callbacks.mine._target_": f"{__name__}:SeesGradients"}, "callback SeesGradients"),
        ({"+trainer.accumulate_grad_batches": 2}, "trainer.accumulate_grad_batches"),
        ({"optimizer": "sgd"}, "this optimizer"),
        ({"model.dropout": 0.1}, "model.dropout"),
    ],
)
def test_a_setting_that_needs_the_plain_loop_says_so(setting, named, answers, caplog):
    assert quick(answers, **setting).metrics["path"] == "plain"
    assert f"{named} needs it" in caplog.text


def test_freezing_a_weight_is_not_ignored(answers):
    with pytest.raises(deepirt.DeepIRTError, match="fast=false"):
        fit(answers, "fused", callback=Freezes)
    assert fit(answers, "plain", callback=Freezes).metrics["epochs"] == 2


@both_paths
def test_callbacks_and_a_logger_can_be_given_as_the_trainers_own(path, answers):
    own = {
        "+trainer.callbacks": [{"_target_": f"{__name__}:SeesEpochs"}],
        "+trainer.logger": {"_target_": "pytorch_lightning.loggers.CSVLogger", "save_dir": "logs"},
    }
    tracer = fit(answers, path, **own)
    logged = pd.read_csv("logs/lightning_logs/version_0/metrics.csv")
    assert len(SEEN) == 2
    assert logged["val_loss"].tolist() == pytest.approx([x["val_loss"] for x in tracer.history])


@both_paths
def test_tensorboard_gets_a_cosine_schedule(path, answers):
    settings = {"logger": "tensorboard", "scheduler": "cosine", "trainer__max_epochs": 4}
    tracer = fit(answers, path, "run", **settings)
    events = EventAccumulator("run/tensorboard/version_0").Reload()
    expected = [0.003 * (1 + math.cos(math.pi * epoch / 4)) / 2 for epoch in range(4)]
    assert [event.value for event in events.Scalars("lr")] == pytest.approx(expected)
    assert [event.step + 1 for event in events.Scalars("lr")] == [STEPS * n for n in (1, 2, 3, 4)]
    logged = [event.value for event in events.Scalars("val_auc")]
    assert logged == pytest.approx([row["val_auc"] for row in tracer.history])


def test_a_model_without_epochs_reaches_another_logger(answers):
    tracer = quick(answers, "pfa", "run", logger="tensorboard")
    events = EventAccumulator("run/tensorboard/version_0").Reload()
    assert events.Scalars("final_test_auc")[0].value == pytest.approx(tracer.metrics["test"]["auc"])


@both_paths
@pytest.mark.parametrize(("interval", "size"), [("epoch", 1), ("step", 11)])
def test_a_schedule_moves_the_weights(path, interval, size, answers):
    """The rate falls to zero after the first epoch, which in a refit has 11 steps."""
    settings = {"scheduler.interval": interval, "scheduler.step_size": size, "scheduler.gamma": 0}
    stopped = fit(answers, path, refit_epochs=3, scheduler="step", **settings)
    assert torch.equal(weights(stopped), weights(fit(answers, path, refit_epochs=1)))


@both_paths
def test_a_limit_of_steps_is_kept(path, answers):
    tracer = fit(answers, path, average=1, **{"+trainer.max_steps": STEPS + 2})
    assert [row["step"] for row in tracer.history] == [STEPS, STEPS + 2]


def test_a_users_checkpoints_are_kept(answers):
    fit(answers, "fused", "run", callbacks="checkpoints")
    assert len(list(Path("run/lightning/fit").rglob("*.ckpt"))) == 2


def test_patience_counts_validations(answers):
    settings = {"+trainer.check_val_every_n_epoch": 4, "patience": 3, "optimizer.lr": 0.03}
    tracer = fit(answers, "fused", trainer__max_epochs=200, **settings)
    assert tracer.metrics["epochs"] == tracer.metrics["best_epoch"] + 4 * 3


@pytest.mark.slow
@pytest.mark.parametrize("second", ["fused", "plain"])
@both_paths
def test_a_run_resumes_on_either_path_with_its_schedule(path, second, answers, monkeypatch):
    """As on another device, the second path finds the optimizer's state in the model's layout."""
    settings = {"scheduler": "plateau", "scheduler.patience": 0, "average": 1, "callback": Dies}
    settings |= {"trainer.max_epochs": 6, "optimizer.lr": 0.02, "optimizer.eps": 1e-4}
    unbroken = fit(answers, path, **settings)
    assert unbroken.history[-1]["lr"] < 0.02
    with monkeypatch.context() as patch, pytest.raises(deepirt.DeepIRTError, match="gone"):
        patch.setattr(Dies, "armed", True)
        fit(answers, path, "run", trainer="auto", **settings)
    resumed = fit(answers, second, "run", trainer="cpu", **settings)
    within = 0 if second == path else 2e-4
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=within, rtol=0)
    for name in "step", "lr", "val_loss":
        expected = [row[name] for row in unbroken.history]
        assert [row[name] for row in resumed.history] == pytest.approx(expected, abs=within)


def test_resuming_a_copy_leaves_the_first_runs_checkpoint(answers, monkeypatch):
    settings = {"trainer.max_epochs": 5, "callback": Dies}
    with monkeypatch.context() as patch, pytest.raises(deepirt.DeepIRTError, match="gone"):
        patch.setattr(Dies, "armed", True)
        fit(answers, "fused", "run", **settings)
    shutil.copytree("run", "copy")
    fit(answers, "fused", "copy", **settings)
    assert Path("run/fit.ckpt").exists()


@pytest.mark.parametrize("run_dir", [None, "."])
def test_under_slurm_a_stray_checkpoint_is_not_resumed(run_dir, answers, monkeypatch):
    expected = weights(fit(answers, "fused"))
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    for name, value in {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    assert torch.equal(weights(fit(answers, "fused", run_dir)), expected)


def test_auto_is_the_cpu_where_triton_cannot_launch(answers, monkeypatch, caplog):
    monkeypatch.setattr(paths, "triton_problem", lambda: "Triton cannot launch: no C compiler")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with caplog.at_level("INFO", "deepirt"):
        fit(answers, "fused", refit=True)
    assert caplog.text.count("Training on the CPU: Triton cannot launch: no C compiler.") == 1


@pytest.mark.parametrize(
    ("devices", "several"), [(1, False), ([1], False), ("1,", False), ([0, 1], True), (2, True)]
)
def test_a_list_of_one_device_is_one_device(devices, several):
    assert spans_processes({"devices": devices}) == several


def test_a_setting_that_only_others_refer_to_is_allowed(cli):
    assert "test  AUC" in cli(*SMOKE, "+size=3", "model.N=${size}", "hydra.run.dir=run")
    assert deepirt.load("run").config["model"]["N"] == 3


def test_a_terminal_gets_a_progress_bar(answers, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    quick(answers, trainer__enable_progress_bar=True)
    shown = capsys.readouterr()
    assert "fit, epoch 2" in shown.err
    assert "val_auc=" in shown.err
    assert not shown.out


def test_double_precision_trains_the_same_model_or_is_refused(answers):
    double = {"+trainer.precision": "64-true"}
    tracer = quick(answers, average=1, **double)
    expected = quick(answers, average=1).metrics["test"]
    assert tracer.metrics["test"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(deepirt.DeepIRTError, match="types are fixed"):
        quick(answers, "practice_irt", **double)


@pytest.mark.parametrize(
    ("students", "answers", "batch_size", "batches"),
    [(640_000, 1, 32, 640), (640_000, 1, 64, 10_000), (3200, 1, 32, 100), (64_000, 40, 32, 2000)],
)
def test_the_default_batch_grows_only_for_many_short_students(
    students, answers, batch_size, batches
):
    start = np.arange(students) * answers
    settings = SimpleNamespace(batch_size=batch_size, batch_answers=DataSettings.batch_answers)
    assert count_batches(Part(start, start, start + answers), settings) == batches
