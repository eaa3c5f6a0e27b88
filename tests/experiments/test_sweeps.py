import multiprocessing
import os
import shlex
import signal
import time
from pathlib import Path
from unittest.mock import MagicMock

import optuna
import pandas as pd
import pytest
import sqlalchemy
import torch
import yaml

from deepirt.cli import forking, multirun
from deepirt.data import own_files
from deepirt.training import job
from support import SMOKE, TRAIN, run, stop_when

SWEEP = [*SMOKE, "-m", "hydra.sweep.dir=sweep"]


def table(name, folder="sweep"):
    return pd.read_csv(f"{folder}/{name}.csv")


def study(name="simulated deep_irt"):
    return optuna.load_study(
        study_name=name, storage=f"sqlite:///{Path('sweep/study.db').absolute()}"
    )


@pytest.mark.slow
def test_a_list_is_a_grid_of_five_folds_each_run_once():
    shown = run(*TRAIN, *SWEEP[1:], "model.N=5,10,20,50,100", "model.d=8")
    jobs, trials = table("jobs"), table("trials")
    expected = [[n, fold] for n in (5, 10, 20, 50, 100) for fold in range(5)]
    assert jobs[["model.N", "data.fold"]].to_numpy().tolist() == expected
    assert shown.count("data.fold=") == 25
    assert "test_auc" not in jobs
    assert set(
        pd.read_parquet(Path("sweep", jobs["directory"][0], "predictions.parquet"))["part"]
    ) == {"val"}
    losses = jobs.groupby("model.N")["val_loss"]
    assert trials["val_loss_mean"].tolist() == pytest.approx(losses.mean().tolist())
    assert trials["val_loss_sd"].tolist() == pytest.approx(losses.std().tolist())
    best = {"model.N": losses.mean().idxmin()}
    assert (
        yaml.safe_load(Path("sweep/best.yaml").read_text())["simulated deep_irt"]["settings"]
        == best
    )
    assert study().best_params == best
    assert f"Best: model.N={best['model.N']} " in shown


@pytest.mark.slow
def test_folds_and_seeds_are_repeats_and_each_model_has_its_own_study(cli):
    cli(*SWEEP, "model=dkt,dkvmn", "model.d=4,8", "data.fold=0,1", "seed=0,1")
    assert table("trials")["jobs"].tolist() == [4] * 4
    assert [[t.params for t in study(f"simulated {m}").trials] for m in ("dkt", "dkvmn")] == [
        [{"model.d": 4}, {"model.d": 8}]
    ] * 2
    model = yaml.safe_load(
        Path("sweep", table("jobs")["directory"].iloc[-1], "config.yaml").read_text()
    )["model"]
    assert model["d_k"] == model["d_v"] == 8


@pytest.mark.slow
def test_plain_cross_validation_parses_its_file_once(cli, answers, monkeypatch):
    answers.to_csv("log.csv")
    read, calls = own_files.read_log, []
    monkeypatch.setattr(own_files, "read_log", lambda *a, **k: calls.append(a) or read(*a, **k))
    shown = cli(
        "train",
        "-m",
        "data=file",
        "data.path=log.csv",
        "model=pfa",
        "logger=csv",
        "data.fold=range(5)",
        "hydra.sweep.dir=sweep",
    )
    jobs = table("jobs")
    assert (len(calls), jobs["val_answers"].sum()) == (1, 42 * 25)
    assert f"{jobs['val_auc'].mean():.4f} ± {jobs['val_auc'].std():.4f}" in shown


@pytest.mark.slow
def test_the_papers_protocol(cli):
    small = (
        "data.students=60",
        "data.items=20",
        "trainer.max_epochs=4",
        "model.d=4,8",
        "data.fold=0,1",
        "logger=csv",
    )
    cli("train", "experiment=paper", "model=dkt", *small, "hydra.sweep.dir=sweep")
    jobs, best = table("jobs"), yaml.safe_load(Path("sweep/best.yaml").read_text())["simulated dkt"]
    final, chosen = jobs[jobs["trial"] == "final"], jobs[jobs["trial"] == str(best["trial"])]
    assert final["seed"].tolist() == [0, 1, 2, 3, 4]
    assert jobs["test_auc"].notna().tolist() == [False] * 4 + [True] * 5
    assert set(final["model.d"]) == set(chosen["model.d"])
    assert set(final["epochs"]) == {round(chosen["best_epoch"].mean())}


SEARCH = [
    "optimizer.lr=tag(log,interval(0.0001,0.1))",
    "model.N=range(1,9)",
    "model.d=4,8",
    "hydra.sweeper.n_trials=13",
]


@pytest.mark.slow
@pytest.mark.slow
def test_a_killed_search_ends_as_one_left_alone(cli):
    command = [*TRAIN, *SWEEP[1:], *SEARCH]
    finished = lambda: list(Path("sweep").glob("*/*/*/metrics.json"))  # noqa: E731
    errors = stop_when(command, lambda: len(finished()) >= 7, signal.SIGINT)
    printed = shlex.split(errors.split("To resume: ")[1].splitlines()[0])
    assert sorted(printed[2:]) == sorted(command[2:])
    stop_when(command, lambda: any("trial-11" in str(path) for path in finished()), signal.SIGKILL)
    before = {path: path.stat().st_mtime_ns for path in finished()}
    cli("train", *printed[2:])
    cli(*SMOKE, "-m", *SEARCH, "hydra.sweep.dir=alone")
    assert Path("sweep/trials.csv").read_text() == Path("alone/trials.csv").read_text()
    assert before == {path: path.stat().st_mtime_ns for path in before}
    trials = table("trials")
    assert len(trials) == len(study().trials) == 13
    assert trials["optimizer.lr"].between(0.0001, 0.1).all()
    assert set(trials["state"]) == {"complete", "pruned"}
    assert trials.query("state == 'pruned'")["jobs"].between(2, 4).all()


@pytest.mark.slow
def test_a_list_is_pruned_only_if_asked(cli):
    cli(*SWEEP, "optimizer.lr=0.02,0", "hydra.sweeper.prune=true")
    assert table("trials")[["state", "jobs"]].to_numpy().tolist() == [
        ["complete", 5],
        ["pruned", 2],
    ]


@pytest.mark.slow
def test_a_changed_config_or_data_set_is_refused(cli, refused, answers):
    answers.to_csv("log.csv")
    sweep = (
        "train",
        "-m",
        "data=file",
        "data.path=log.csv",
        "model=pfa",
        "logger=csv",
        "data.fold=0",
        "hydra.sweep.dir=sweep",
    )
    cli(*sweep, "model.fit.l2=1,2")
    assert "data.fold" not in cli(*sweep, "model.fit.l2=1,2")
    assert "seed was 0, and is now 1" in refused(*sweep, "model.fit.l2=1,2", "seed=1")
    assert "was [1, 2], and is now [1, 3]" in refused(*sweep, "model.fit.l2=1,3")
    answers[1:].to_csv("log.csv")
    assert "checksum" in refused(*sweep, "model.fit.l2=1,2")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.N=5,0", "model.N is 0"),
        ("model.M=5,10", "no setting model.M"),
        ("model=dkt,nope", "no model 'nope'"),
        ("model.N=interval(1,9)", "whole number"),
        ("optimizer.lr=tag(log,interval(0,1))", "above 0"),
        ("data.fold=3,5", "data.fold is 5"),
        ("seed=interval(0,5)", "not a setting to search"),
    ],
)
def test_a_wrong_key_or_value_is_refused_before_any_job(setting, message, refused):
    assert message in refused(*SWEEP, setting)
    assert not Path("sweep").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting", ["optimizer.lr=0.1,0.2", "patience=range(1,9)", "data.window=5,9"]
)
def test_a_search_over_what_no_model_reads_is_refused(setting, refused):
    assert "has no effect on bkt or pfa" in refused(*SWEEP, "model=bkt,pfa", setting)
    assert not Path("sweep").exists()


@pytest.mark.slow
def test_a_setting_is_searched_only_for_the_models_that_read_it(cli):
    varied = "optimizer.lr=0.1,0.2", "model.fit.l2=1,2", "data.fold=0"
    cli(*SWEEP, "model=bkt,pfa,dkt", *varied)
    best = yaml.safe_load(Path("sweep/best.yaml").read_text())
    assert {study: set(found["settings"]) for study, found in best.items()} == {
        "simulated bkt": {"model"},
        "simulated pfa": {"model", "model.fit.l2"},
        "simulated dkt": {"model", "optimizer.lr"},
    }
    assert len(table("jobs")) == 1 + 2 + 2
    assert "test_auc" not in table("jobs")


@pytest.mark.slow
def test_a_failed_job_is_recorded_and_retried(cli, refused, monkeypatch):
    sweep = *SWEEP, "model.N=2,3", "data.fold=0,1"
    run_job = job.run

    def fail_once(config, folder):
        if folder.match("trial-0/fold1"):
            raise MemoryError("no room")
        return run_job(config, folder)

    monkeypatch.setattr(job, "run", fail_once)
    assert "1 of 4 jobs failed" in refused(*sweep)
    assert table("jobs")["error"].str.contains("no room").tolist() == [False, True, False, False]
    assert table("trials")["state"].tolist() == ["failed", "complete"]
    monkeypatch.setattr(job, "run", run_job)
    assert cli(*sweep).count("data.fold=") == 1
    assert table("trials")["state"].tolist() == ["complete", "complete"]
    assert study().best_value == pytest.approx(table("trials")["val_loss_mean"].min())


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_share_the_cores(launcher, cli):
    from joblib import cpu_count

    settings = "model.N=2,3", "data.fold=0"
    run(*TRAIN, *SWEEP[1:], *settings, f"hydra/launcher={launcher}")
    cli(*SMOKE, "-m", *settings, "hydra.sweep.dir=serial")
    pd.testing.assert_frame_equal(table("trials"), table("trials", "serial"), atol=1e-4)
    for folder in table("jobs")["directory"]:
        threads = yaml.safe_load(Path("sweep", folder, "config.yaml").read_text())["threads"]
        assert (threads or 1) * 2 <= max(cpu_count(), 2)
        assert threads or cpu_count() == 1


@pytest.fixture
def two_cores(monkeypatch):
    """On which even the smoke experiment's log is worth a core for each job."""
    monkeypatch.setattr(multirun, "SMALL_LOG", range(10**6))
    monkeypatch.setattr(multirun, "cpu_count", lambda: 2)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.skipif(not forking.CAN_FORK, reason="no fork")
def test_a_grid_takes_a_core_for_each_job_and_outlives_a_killed_one(two_cores, cli, refused):
    settings = "model.N=2,3,4", "data.fold=0", "logger=csv"
    cli(*SMOKE, "-m", *settings, "threads=1", "hydra.sweep.dir=serial")
    run_job = job.run
    parent = os.getpid()

    def dies_at_four(settings, folder):
        assert os.getpid() != parent
        assert settings.threads == 1
        if settings.model.arguments["N"] == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        return run_job(settings, folder)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "run", dies_at_four)
        assert "1 of 3 jobs failed" in refused(*SWEEP, *settings)
    cli(*SWEEP, *settings)
    assert table("jobs")["val_loss"].equals(table("jobs", "serial")["val_loss"])


@pytest.mark.skipif(not forking.CAN_FORK, reason="no fork")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_a_sweep_stops_its_copies(number, two_cores, cli, monkeypatch):
    def interrupts_the_sweep(settings, folder):
        if settings.model.arguments["N"] == 2:
            os.kill(os.getppid(), number)
        time.sleep(600)

    monkeypatch.setattr(job, "run", interrupts_the_sweep)
    others = set(multiprocessing.active_children())
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(SystemExit, match="130"):
        cli(*SWEEP, "model.N=2,3", "data.fold=0")
    signal.signal(signal.SIGINT, before)
    assert set(multiprocessing.active_children()) <= others
    assert not list(Path().rglob("error.txt"))


@pytest.mark.parametrize("asked", ["threads=2", "hydra/launcher=basic", "hydra.sweeper.prune=true"])
def test_jobs_run_in_turn_where_the_user_says_how(asked, two_cores, refused, monkeypatch):
    monkeypatch.setattr(job, "run", run_job := MagicMock(side_effect=RuntimeError))
    refused(*SWEEP, "model.N=2,3", "data.fold=0", asked)
    assert run_job.call_count == 2


def test_a_login_node_needs_no_gpu(refused, monkeypatch):
    monkeypatch.setattr("deepirt.cli.multirun.Multirun.launch", launch := MagicMock())
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "needs a GPU" in refused(*SWEEP, "trainer=gpu")
    assert "without a result" in refused(*SWEEP, "trainer=gpu", "hydra/launcher=submitit_slurm")
    (launched,) = launch.call_args.args[0]
    assert launched.plan.config["trainer"]["accelerator"] == "gpu"


QUICK = [*SWEEP, "model=pfa", "model.fit.l2=1,2", "data.fold=0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["jobs.csv", "best.yaml", "study.db", "simulated-pfa/trial-0/fold0/error.txt"]
)
def test_a_new_sweep_takes_no_file_or_folder_of_the_users(name, refused):
    theirs = Path("sweep", name)
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    assert f"already has a {Path(name).parts[0]}" in refused(*QUICK)
    assert theirs.read_text() == "mine"
    assert not Path("sweep/sweep.json").exists()


@pytest.mark.slow
def test_a_sweep_writes_through_no_link(cli, refused):
    Path("sweep").mkdir()
    Path("sweep/study.db").symlink_to("../elsewhere.db")
    assert "already has a study.db" in refused(*QUICK)
    assert not Path("elsewhere.db").exists()

    Path("sweep/study.db").unlink()
    cli(*QUICK)
    Path("sweep/jobs.csv").unlink()
    Path("sweep/jobs.csv").symlink_to("trials.csv")
    assert "already has a jobs.csv" in refused(*QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("new_file", [True, False])
def test_a_full_disk_is_named_and_the_sweep_resumes(new_file, cli, refused):
    def allow_no_more_pages(connection, _):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the present size

    search = [*SWEEP, "model=pfa", "model.fit.l2=interval(1.0,2.0)", "data.fold=0"]
    if not new_file:
        cli(*search, "hydra.sweeper.n_trials=1")
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", allow_no_more_pages)
    try:
        message = refused(*search, "hydra.sweeper.n_trials=40")
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", allow_no_more_pages)
    assert "study.db: database or disk is full" in message
    cli(*search, "hydra.sweeper.n_trials=2")
    assert set(table("trials")["state"]) == {"complete"}
