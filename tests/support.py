"""What several test files share."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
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
    import shutil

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


def outputs_and_gradients(function, args, dtype):
    args = [
        arg.to(dtype).clone().requires_grad_()
        if torch.is_tensor(arg) and arg.is_floating_point()
        else arg
        for arg in args
    ]
    outputs = function(*args)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    generator = torch.Generator().manual_seed(1)
    sum((out * torch.randn(out.shape, generator=generator)).sum() for out in outputs).backward()
    return [*outputs, *(arg.grad for arg in args if getattr(arg, "requires_grad", False))]


def assert_same(fast, reference, *args):
    expected = outputs_and_gradients(reference, args, torch.float64)
    found = outputs_and_gradients(fast, args, torch.float32)
    for got, want in zip(found, expected, strict=True):
        scale = max(1.0, want.abs().max().item())
        torch.testing.assert_close(got.double(), want, rtol=0, atol=1e-5 * scale)


def offsets_of(lengths):
    return torch.tensor([0, *np.cumsum(lengths)])


def scan_inputs(slots, width, lengths, starts):
    steps = sum(lengths)
    return (
        torch.randn(6, slots).softmax(1),
        torch.rand(9, width),
        torch.randn(9, width).tanh(),
        torch.randn(starts, slots, width),
        torch.randint(6, (steps,)),
        torch.randint(9, (steps,)),
        offsets_of(lengths),
    )


def lstm_inputs(size, lengths):
    return (
        torch.randn(9, 4 * size),
        torch.randn(size, 4 * size) / size**0.5,
        torch.randn(len(lengths), 2, size),
        torch.randint(9, (sum(lengths),)),
        offsets_of(lengths),
    )


def attention_inputs(heads, size, lengths, past, window):
    key, value = torch.randn(2, sum(lengths), heads * size)
    return key, value, torch.rand(heads), offsets_of(lengths), torch.tensor(past), window
