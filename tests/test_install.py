"""The package as users install it, run from outside the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, bound_by_permissions, read_only, run

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
GIT = ["git", "-C", "clone", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
DEEPIRT = [sys.executable, "site/bin/deepirt"]

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def clone(scratch_directory):
    compiled = shutil.ignore_patterns("__pycache__")
    for name in "src", "conf":
        shutil.copytree(ROOT / name, Path("clone", name), ignore=compiled)
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, "clone")


def install(source):
    """Installs into ./site, and returns the environment that finds it there."""
    run(*PIP, "install", *OFFLINE, "--target", "site", source)
    shutil.rmtree("clone")
    env = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    found = run(sys.executable, "-c", "from deepirt.cli.config import CONF; print(CONF)", env=env)
    assert Path(found.strip()) == Path("site/deepirt/conf").absolute()
    return env


def test_an_install_from_git_trains():
    run(*GIT, "init")
    run(*GIT, "add", ".")
    run(*GIT, "commit", "--no-gpg-sign", "-m", "test")
    env = install(f"git+{Path('clone').absolute().as_uri()}")
    assert "test  AUC" in run(*DEEPIRT, "train", "experiment=smoke", env=env)


def test_a_wheel_works_when_installed_read_only(answers):
    run(*PIP, "wheel", *OFFLINE, "./clone")
    (wheel,) = Path().glob("*.whl")
    env = install(wheel)
    assert Path("site/deepirt/explain/templates/explain.js").is_file()
    assert Path("site/deepirt/data/checksums.txt").is_file()
    assert Path("site/hydra_plugins/deepirt_sweeper.py").is_file()

    answers.to_csv("answers.csv", index=False)
    Path("home").mkdir()
    homeless = {name: value for name, value in env.items() if "CACHE" not in name}
    homeless["HOME"] = str(Path("home").absolute())
    deepirt = bound_by_permissions(*DEEPIRT)
    train = [*deepirt, "train", "experiment=smoke"]
    with read_only("site", "home"):
        assert "Best: model.N=" in run(*train, "-m", "model.N=2,3", "data.fold=0", env=env)
        # With no cache, every kernel is compiled again. This model has the fewest.
        logistic = ["data=file", "data.path=answers.csv", "model=pfa", "hydra.run.dir=run"]
        assert "test  AUC" in run(*deepirt, "train", *logistic, env=env)
        run(*deepirt, "predict", "run", "answers.csv", "-o", "predictions.csv", env=homeless)
    assert len(Path("predictions.csv").read_text().splitlines()) == len(answers) + 1
    assert not list(Path("home").iterdir())
