"""What several test files share."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import deepirt
from deepirt.cli.config import CONF

GPU = torch.cuda.is_available()
ROOT = Path(__file__).parents[1]
MODELS = sorted({path.stem for path in (CONF / "model").glob("*.yaml")} - {"custom"})
SAMPLED = ["bkt_hbm", "ibkt_hbm", "ibkt_w", "ibkt_w2g"]
TRAIN = [sys.executable, str(ROOT / "src" / "train.py")]
SMOKE = ["train", "experiment=smoke", "logger=csv"]
DATA = Path(os.environ.get("DEEPIRT_DATA", "/nowhere")).absolute()
needs_data = pytest.mark.skipif(
    not (DATA / "DeepIRT").is_dir(), reason="DEEPIRT_DATA does not hold the public data sets"
)


def quick(log, model="deep_irt", run_dir=None, **overrides):
    """A short fit; a double underscore in a keyword stands for a dot."""
    settings = {"trainer.max_epochs": 2, "trainer.enable_progress_bar": False, "logger": "csv"}
    if model in SAMPLED:
        settings |= {"model.fit.draws": 40, "model.fit.tune": 40, "model.fit.chains": 2}
    settings |= {key.replace("__", "."): value for key, value in overrides.items()}
    return deepirt.fit(log, model, settings, run_dir)


def weights(tracer):
    return torch.cat([weight.flatten() for weight in tracer.ensemble.models[0].parameters()])


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def stop_when(command, ready, how):
    """Starts a command, signals it once `ready()` holds, and returns its errors."""
    # If these tests are a shell's background job, the command would inherit an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    signal.signal(signal.SIGINT, before)
    deadline = time.monotonic() + 300
    while not ready():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    process.send_signal(how)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode != 0, errors
    return errors


@contextmanager
def browser(page):
    """The page in headless Chromium. It must log no error and ask for nothing but itself."""
    from playwright.sync_api import sync_playwright

    found = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if not found and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=found, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        tab, faults, url = chromium.new_page(), [], Path(page).absolute().as_uri()
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on(
            "request", lambda r: r.url == url or r.url.startswith("data:") or faults.append(r.url)
        )
        tab.goto(url)
        yield tab
        chromium.close()
    assert not faults


def bound_by_permissions(*command):
    """The command, such that even root cannot write where the permission bits forbid it."""
    if os.name == "nt":
        pytest.skip("Windows has no permission bits")
    if os.geteuid() != 0:
        return list(command)
    if not shutil.which("setpriv"):
        pytest.skip("root cannot give up its right to write anywhere without setpriv")
    return ["setpriv", "--inh-caps=-dac_override", "--bounding-set=-dac_override", *command]


@contextmanager
def read_only(*folders):
    run("chmod", "-R", "a-w", *folders)
    try:
        yield
    finally:
        run("chmod", "-R", "u+w", *folders)
