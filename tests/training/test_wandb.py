"""W&B, offline: what was logged and built is read back from its files."""

import json
import struct
import sys
from pathlib import Path

import pandas as pd
import pytest
from wandb.proto.wandb_internal_pb2 import Record

import deepirt
from deepirt.training import weights_and_biases
from support import run


def records(folder):
    """A .wandb file is a LevelDB log: blocks of 32 KiB, each piece behind a header of 7 bytes."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    data, at, piece, found = path.read_bytes(), 7, b"", []
    while at + 7 <= len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        piece, at = piece + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in (1, 4):  # a whole record, or a last piece
            found.append(Record.FromString(piece))
            piece = b""
    return found


def of_kind(found, kind):
    return [getattr(record, kind) for record in found if record.WhichOneof("record_type") == kind]


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@pytest.mark.slow
def test_each_epoch_is_logged_and_no_student_is(cli, answers):
    answers.assign(student="pupil-" + answers["student"]).to_csv("log.csv")
    cli("train", "data=file", "data.path=log.csv", "trainer.max_epochs=3", "hydra.run.dir=run")
    found, history = records("run"), pd.read_csv("run/history.csv")
    logged = pd.DataFrame([values(row.item) for row in of_kind(found, "history")])
    for name in "epoch", "train_loss", "val_loss", "val_auc", "lr":
        assert logged[name].tolist() == pytest.approx(history[name].tolist())
    assert [end.exit_code for end in of_kind(found, "exit")] == [0]
    shared = [
        *Path("run/wandb").rglob("*"),
        Path("run/model.json"),
        *Path("run").glob("*.safetensors"),
    ]
    assert not [path for path in shared if path.is_file() and b"pupil-" in path.read_bytes()]


@pytest.mark.slow
def test_a_sweep_logs_one_closed_run_a_job_and_compare_builds_its_report(cli, refused):
    sweep = "train", "-m", "experiment=smoke", "data.fold=0,1"
    assert "2 of 6 jobs failed" in refused(
        *sweep, "optimizer.lr=0.01,1e38,0.1", "hydra.sweep.dir=s"
    )
    jobs = pd.read_csv("s/jobs.csv")
    for job in jobs.itertuples():
        found = records(Path("s", job.directory))
        started = of_kind(found, "run")[0]
        assert (started.run_group, started.job_type) == (
            "simulated deep_irt (s)",
            f"trial {job.trial}",
        )
        assert [end.exit_code for end in of_kind(found, "exit")] == [job.state == "failed"]
        if job.state == "complete":
            summary = values(item for update in of_kind(found, "summary") for item in update.update)
            assert summary["val_auc"] == pytest.approx(job.val_auc)

    assert "only written" in cli("compare", "s", "-o", "out", "--wandb")
    blocks = json.loads(Path("out/wandb-report.json").read_text())["spec"]["blocks"]
    (grid,) = (block["metadata"] for block in blocks if block["type"] == "panel-grid")
    panels = grid["panelBankSectionConfig"]["panels"]
    assert [panel["config"]["metrics"] for panel in panels[:3]] == [
        ["val_auc"],
        ["val_loss"],
        ["train_loss"],
    ]
    assert "config:model.value.N" in [
        column["accessor"] for column in panels[3]["config"]["columns"]
    ]
    assert [key["name"] for key in grid["runSets"][0]["grouping"]] == ["group", "jobType"]
    assert "simulated deep_irt (s)" in json.dumps(grid["runSets"][0]["filters"])
    assert Path("out/scores.md").read_text() in [block.get("content") for block in blocks]
    cli("compare", "s", "-o", "out")
    assert not Path("out/wandb-report.json").exists()


@pytest.mark.slow
def test_nothing_about_the_machine_is_logged_and_a_long_group_is_capped(answers, tmp_path):
    answers.to_csv("log.csv")
    Path("secret_script.py").write_text(
        "import deepirt, pathlib, socket\n"
        "socket.gethostname = lambda: 'secret-host'\n"
        "path = pathlib.Path('log.csv').absolute()\n"
        "deepirt.fit(path, 'pfa', {'logger.group': 'g' * 200}, 'run')\n"
    )
    run(sys.executable, tmp_path / "secret_script.py")
    (logged,) = Path("run").glob("wandb/offline-run-*/*.wandb")
    for secret in "secret-host", "secret_script", str(tmp_path):
        assert secret.encode() not in logged.read_bytes()
    assert len(of_kind(records("run"), "run")[0].run_group) == 128


def test_the_key_that_wandb_login_stores_is_found(monkeypatch, tmp_path):
    import wandb
    from wandb.sdk.lib.wbauth import write_netrc_auth

    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with pytest.raises(deepirt.DeepIRTError, match="wandb login"):
        weights_and_biases.require_key()
    write_netrc_auth(host=wandb.Settings().base_url, api_key="k" * 40)  # as `wandb login` does
    weights_and_biases.require_key()
