import signal
import sys
from pathlib import Path

import pytest

from deepirt.cli import interrupts
from deepirt.training import job
from support import SMOKE


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def in_a_finalizer(number):
    type("Garbage", (), {"__del__": lambda _: signal.raise_signal(number)})()


def turned_into_an_error(number):
    try:
        signal.raise_signal(number)
    finally:
        raise AttributeError("half built")


@pytest.mark.slow
@pytest.mark.parametrize("lands", [in_a_finalizer, turned_into_an_error])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("where", [["hydra.run.dir=out"], ["-m", "hydra.sweep.dir=out"]])
def test_a_signal_stops_training_wherever_it_lands(lands, number, where, cli, capsys, monkeypatch):
    run, started = job.run, []

    def signalled(*arguments):
        started.append(lands(number))
        return run(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(job, "run", signalled)
        cli(*SMOKE, "model=pfa", *where)
    shown = capsys.readouterr()
    assert stop.value.code == 130
    assert "To resume: " in shown.err
    assert "failed" not in shown.out
    assert len(started) <= 1
    assert not [*Path().rglob("metrics.json"), *Path().rglob("error.txt")]
    cli(*SMOKE, "model=pfa", *where)
    assert list(Path("out").rglob("metrics.json"))


def test_other_errors_in_finalizers_are_still_reported(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", (reported := []).append)
    with interrupts.heeded():
        type("Garbage", (), {"__del__": lambda _: 1 / 0})()
    assert [error.exc_type for error in reported] == [ZeroDivisionError]
