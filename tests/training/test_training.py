import json
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import deepirt
from deepirt import files
from deepirt.ops.adam import optimizer
from deepirt.training import adam
from support import MODELS, SAMPLED, SMOKE, TRAIN, quick, run, stop_when, weights


@pytest.mark.slow
def test_every_model_trains_through_the_real_command_line():
    short = [m for m in MODELS if m not in ("deep_irt", *SAMPLED[1:])]  # those share a sampler
    assert "test  AUC" in run(*TRAIN, "experiment=smoke", "hydra.run.dir=run")
    run(*TRAIN, "-m", "experiment=smoke", f"model={','.join(short)}", "hydra.sweep.dir=sweep")
    jobs = pd.read_csv("sweep/jobs.csv")
    assert jobs["model"].tolist() == short
    assert (jobs["test_answers"] == 360).all()
    assert (jobs["state"] == "complete").all()


def test_the_run_directory(cli, monkeypatch):
    monkeypatch.setattr(
        "deepirt.training.lightning.datamodule.STEPS", 80
    )  # validation batches of unequal size
    cli(*SMOKE, "hydra.run.dir=run", "model.d=7", "trainer=cpu")
    metrics, tracer = json.loads(Path("run/metrics.json").read_text()), deepirt.load("run")
    assert set(metrics) == {"val", "test", "epochs", "best_epoch", "parameters", "fit_seconds"} | {
        "path",
        "baseline",
        "breakdown",
    }
    assert metrics["path"] == "fused"
    assert tracer.metrics == metrics
    assert yaml.safe_load(Path("run/config.yaml").read_text())["model"]["d_v"] == 7
    assert tracer.score() == metrics["test"]
    history = pd.read_csv("run/history.csv")
    best = history.iloc[metrics["best_epoch"] - 1]
    for name in "auc", "accuracy", "loss":  # torchmetrics during training, our own at the end
        assert best[f"val_{name}"] == pytest.approx(metrics["val"][name], abs=1e-5)
    test = pd.read_parquet("run/predictions.parquet").query("part == 'test'")
    split = pd.read_parquet("run/split.parquet").query("test > 0")
    assert (len(test), set(test["student"])) == (360, set(split["student"]))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["deep_irt", "dkt", "akt"])
def test_the_same_seed_gives_the_same_result(model, answers):
    before = torch.get_rng_state()
    first, again, other = (weights(quick(answers, model, seed=seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("average", [0, 1])
def test_early_stopping_keeps_the_best_epoch_and_refit_trains_that_long(average, answers):
    settings = {
        "trainer__max_epochs": 200,
        "optimizer__lr": 0.02,
        "patience": 3,
        "average": average,
    }
    tracer = quick(answers, refit=True, **settings)
    history, best = pd.DataFrame(tracer.history), tracer.metrics["best_epoch"]
    losses = history.query("phase == 'fit'")["val_loss"]
    assert (losses.argmin() + 1, len(losses)) == (best, best + 3)
    assert tracer.metrics["val"]["loss"] == pytest.approx(losses.min(), abs=1e-5)
    assert (history["phase"] == "refit").sum() == best
    assert torch.equal(weights(tracer), weights(quick(answers, refit_epochs=best, **settings)))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["deep_irt", "dkvmn"])
@pytest.mark.parametrize("lazy", [False, True])
def test_the_fused_step_equals_lightnings_own_loop(model, lazy, answers, monkeypatch):
    if lazy:
        monkeypatch.setattr(optimizer, "LAZY_ROWS", 0)
    settings = {
        "data__batch_size": 4,
        "data__window": 5,
        "trainer__gradient_clip_val": 0.2,
        "data__tag": "both",
    }
    settings |= {"optimizer__eps": 1e-4, "average": 1}
    ours = quick(answers, model, **settings)
    theirs = quick(answers, model, **settings, fast=False)
    assert (ours.metrics["path"], theirs.metrics["path"]) == ("fused", "plain")
    torch.testing.assert_close(weights(ours), weights(theirs), atol=1e-4, rtol=0)


def test_adam_equals_torchs_with_clipping():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(1,), (300, 333), (1, 4, 7)]]
    theirs = [torch.nn.Parameter(weight.detach().clone()) for weight in ours]
    fast, plain = (
        adam.make_adam(ours, 0.01, weight_decay=0.1),
        torch.optim.AdamW(theirs, 0.01, weight_decay=0.1),
    )
    fast.max_norm = 10
    for scale in 0.001, 1, 0.01, 5:
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = scale * torch.randn_like(mine)
            other.grad = mine.grad.clone()
        torch.nn.utils.clip_grad_norm_(theirs, 10)
        fast.step()
        plain.step()
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "phase", "how"),
    [("deep_irt", "fit", signal.SIGKILL), ("dkt", "refit", signal.SIGINT)],
)
def test_a_killed_run_resumes_from_its_last_epoch(model, phase, how, cli):
    settings = [
        f"model={model}",
        "model.d=16",
        "data.students=600",
        "trainer.max_epochs=25",
        "patience=25",
        "refit=true",
    ]
    settings += ["average=1", "logger=csv", "optimizer.lr=0.001"]
    history = Path("run/history.csv")
    errors = stop_when(
        [*TRAIN, *settings, "hydra.run.dir=run"],
        lambda: history.exists() and f"\n{phase},3," in history.read_text(),
        how,
    )
    assert ("To resume: python" in errors) == (how == signal.SIGINT)
    assert "Traceback" not in errors
    before = pd.read_csv(history)
    assert not Path("run/metrics.json").exists()
    cli("train", *settings, "hydra.run.dir=run")
    cli("train", *settings, "hydra.run.dir=unbroken")
    resumed, unbroken = deepirt.load("run"), deepirt.load("unbroken")
    assert torch.equal(weights(resumed), weights(unbroken))
    after = pd.read_csv(history)
    pd.testing.assert_frame_equal(
        after[: len(before)], before
    )  # the timings too: nothing ran twice
    pd.testing.assert_frame_equal(
        after.drop(columns="seconds"), pd.read_csv("unbroken/history.csv").drop(columns="seconds")
    )


def test_a_killed_write_leaves_the_old_file():
    files.write(Path("a.json"), "old")
    code = """
import pathlib, time
from deepirt import files
with files.replacing(pathlib.Path("a.json")) as scratch:
    scratch.write_text("ne")
    time.sleep(60)
"""
    stop_when(
        [sys.executable, "-c", code], lambda: len(list(Path().iterdir())) == 2, signal.SIGKILL
    )
    assert Path("a.json").read_text() == "old"


def test_a_full_disk_ends_the_run_and_leaves_the_last_checkpoint(cli, refused, monkeypatch):
    settings, write, writes = (
        [*SMOKE, "trainer.max_epochs=5", "hydra.run.dir=run"],
        Path.write_bytes,
        [],
    )

    def filling(path, data):
        writes.extend([path] * path.name.endswith(".ckpt"))
        if len(writes) == 3:
            write(path, data[:100])
            raise OSError(28, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        assert "No space left on device" in refused(*settings)
    assert len(torch.load("run/fit.ckpt")["history"]) == 2
    assert "5 epochs" in cli(*settings)


def test_a_kernel_without_memory_ends_the_run_with_a_message(refused, monkeypatch):
    monkeypatch.setattr("deepirt.ops.adam.update", lambda *_: bytearray(2**60))
    assert "out of memory" in refused(*SMOKE, "hydra.run.dir=run")
    assert not Path("run/metrics.json").exists()


def test_a_directory_is_never_taken_from_another_run(cli, refused):
    first = cli(*SMOKE, "hydra.run.dir=run")
    assert cli(*SMOKE, "hydra.run.dir=run") == first
    assert "model.N was 20, and is now 3" in refused(*SMOKE, "hydra.run.dir=run", "model.N=3")
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("mine")
    assert "already has a config.yaml" in refused(*SMOKE, "hydra.run.dir=mine")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data=file", "data.path=no such (1).csv"], "no such (1).csv does not exist"),
        (["data=file"], "data.path=answers.csv"),
        (["data.path=a.csv"], "needs data=file"),
        (["model=nope"], "There is no model 'nope'. Choose one of: akt,"),
        (["model.N=0"], "model.N is 0; set it to a whole number from 1"),
        (["model.n=5"], "Did you mean model.N?"),
        (["model.d=2.5"], "model.d is 2.5"),
        (["+model.depth=2"], "depth"),
        (["data.fold=5"], "data.fold is 5"),
        (["data.test_fraction=1"], "below 1"),
        (["data.split=time"], "needs times"),
        (["optimizer.lr=fast"], "optimizer.lr is 'fast'"),
        (["+trainer.speed=2"], "speed"),
        (["+scheduler=cosine"], "without a plus"),
        (["scheduler.gamma=2"], "Choose one first"),
        (["data=file", "data.colums.student=x"], "Did you mean data.columns?"),
        (["+speed=2"], "Nothing reads the setting speed"),
        (["+data.share=0.1"], "Nothing reads the setting data.share"),
        (["+logger.colour=red"], "Nothing reads the setting logger.colour"),
        (["+optimizer.nesterov=true"], "nesterov"),
        (["scheduler=step", "+scheduler.warmup=2"], "warmup"),
        (["model=pfa", "+model.fit.l1=2"], "l1"),
        (["model=pfa", "scheduler=cosine"], "reads no scheduler"),
        (["+callbacks.mine._target_=no_such.Callback"], "Cannot import no_such.Callback"),
        (["+trainer.callbacks=mine"], "is no pytorch_lightning.Callback"),
        (["data.batch_answers=100", "data.batch_size=3"], "would do nothing"),
        (["model.N=5,10"], "multirun"),
        (["model.N"], "key=value"),
        (["logger.mode=online"], "wandb login"),
        pytest.param(
            ["trainer=gpu"],
            "needs a GPU",
            marks=pytest.mark.skipif(torch.accelerator.is_available(), reason="there is one"),
        ),
    ],
)
def test_bad_settings_get_a_short_error_and_write_nothing(
    settings, message, refused, monkeypatch, tmp_path
):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert message in refused("train", *settings)
    assert not [path for path in Path().rglob("*") if path.is_file()]


@pytest.mark.parametrize("model", ["deep_irt", "dkt"])
def test_a_loss_that_is_not_finite_stops_the_run(model, refused):
    assert "finite" in refused(*SMOKE, f"model={model}", "optimizer.lr=1e38", "hydra.run.dir=run")
    assert not Path("run/metrics.json").exists()


def test_scores_equal_scikit_learns():
    from sklearn import metrics

    from deepirt.inference.scores import score, sigmoid

    rng = np.random.default_rng(0)
    logit, correct = (
        rng.normal(size=5000).round(1).astype("f4"),
        rng.integers(2, size=5000, dtype="i1"),
    )
    chance = sigmoid(logit)
    expected = {
        "auc": metrics.roc_auc_score(correct, chance),
        "loss": metrics.log_loss(correct, chance),
    }
    expected |= {"accuracy": metrics.accuracy_score(correct, chance > 0.5), "answers": 5000}
    assert score(logit, correct) == pytest.approx(
        expected | {"rmse": metrics.root_mean_squared_error(correct, chance)}
    )
    assert score(logit, 0 * correct)["auc"] is None
