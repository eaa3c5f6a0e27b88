"""Stores what a release writes: PYTHONPATH=RELEASE/src python make.py version-1.zip

The archive holds runs, student states and sweeps, with the predictions that the release made.
All of its students are simulated.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import deepirt

DATA = {"data.students": 30, "data.items": 8, "data.skills": 2, "data.answers": 12}
SHORT = {"trainer.max_epochs": 2, "logger": "csv"}
MODELS = {
    "deep_irt": {"model.N": 3, "model.d": 5, "model.features": 4},
    "dkvmn": {"model.N": 3, "model.d": 5, "model.features": 4},
    "dkt": {"model.d": 4},
    "dkt_plus": {"model.d": 4},
    "dkt_irt": {"model.d": 4, "model.features": 4},
    "monotone_irt": {"model.N": 3, "model.d": 4, "model.d_k": 4, "model.features": 4},
    "akt": {"model.d": 4, "model.heads": 2, "model.d_ff": 4, "model.window": 6},
    "irt": {},
    "rpfa": {},
    "best_lr": {},
    "bkt": {},
    "ibkt": {},
}
TINY = ["experiment=smoke", "logger=csv", "model.d=4", "model.features=4"]
COMMANDS = {
    "grid": ["-m", *TINY, "model.N=2,3", "data.fold=0,1", "hydra.sweep.dir=grid"],
    "search": ["-m", *TINY, "model.N=range(2,9)", "data.fold=0", "hydra.sweep.dir=search"],
    "pfa": ["experiment=smoke", "logger=csv", "model=pfa", "hydra.run.dir=pfa"],
    "killed": [*TINY, "model.N=2", "trainer.max_epochs=40", "patience=40", "hydra.run.dir=killed"],
}
TRAIN = [sys.executable, "-m", "deepirt", "train"]


def store_runs():
    log = deepirt.dataset(students=5, items=10, skills=2, answers=9, seed=1)
    log.to_csv("new.csv", index=False)
    tracers = {}
    for name, settings in MODELS.items():
        tracers[name] = deepirt.fit(None, name, DATA | SHORT | settings, f"runs/{name}")
    tracers["ensemble"] = deepirt.ensemble(["runs/deep_irt", "runs/bkt"])
    tracers["ensemble"].save("runs/ensemble")
    deepirt.dataset(students=30, items=8, skills=2, answers=12).to_csv("own.csv", index=False)
    tracers["own_file"] = deepirt.fit("own.csv", "pfa", SHORT, "runs/own_file")

    expected = {}
    for name, tracer in tracers.items():
        student = tracer.student(log[log["student"] == "s1"])
        student.save(f"states/{name}")
        expected[name] = {
            "batch": tracer.predict(log)["p_correct"].tolist(),
            "live": student.predict("q3"),
            "metrics": tracer.metrics,
        }
    return expected


def store_commands():
    subprocess.run([*TRAIN, *COMMANDS["grid"]], check=True)
    subprocess.run([*TRAIN, *COMMANDS["search"], "hydra.sweeper.n_trials=2"], check=True)
    subprocess.run([*TRAIN, *COMMANDS["pfa"]], check=True)
    process = subprocess.Popen([*TRAIN, *COMMANDS["killed"]])
    while not Path("killed/history.csv").exists():
        time.sleep(0.001)
    process.send_signal(signal.SIGKILL)
    process.wait()


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        about = {"runs": store_runs(), "commands": COMMANDS}
        store_commands()
        Path("expected.json").write_text(json.dumps(about))
        shutil.make_archive(str(archive.with_suffix("")), "zip")
