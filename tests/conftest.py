import os

# Tests never leave the machine.
os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("WANDB_API_KEY", None)

import pytest

import deepirt
from deepirt.cli.main import run as run_command


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process, and returns what it printed."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["deepirt"])
        capsys.readouterr()
        run_command(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must fail, and returns its short message."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli(*arguments)
        message = stop.value.code
        assert message.startswith("error: ")
        assert "\n" not in message
        return message

    return run


@pytest.fixture(scope="session")
def answers():
    return deepirt.dataset(students=60, items=12, skills=3, answers=25)
