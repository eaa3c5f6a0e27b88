"""The package as users install it, run from outside the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, run

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_deepirt_trains(way, tmp_path):
    for name in "src", "conf":
        shutil.copytree(
            ROOT / name, Path("clone", name), ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, "clone")
    if way == "wheel":
        run(*PIP, "wheel", *OFFLINE, "./clone")
        (source,) = Path().glob("*.whl")
    else:
        git = [
            "git",
            "-C",
            "clone",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]
        for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]:
            run(*git, *command)
        source = f"git+{(tmp_path / 'clone').as_uri()}"
    run(*PIP, "install", *OFFLINE, "--target", "site", source)
    shutil.rmtree("clone")

    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    found = run(sys.executable, "-c", "from deepirt.cli.config import CONF; print(CONF)", env=env)
    assert Path(found.strip()) == tmp_path / "site/deepirt/conf"
    train = sys.executable, "site/bin/deepirt", "train", "experiment=smoke"
    assert "test  AUC" in run(*train, env=env)
    if way == "wheel":
        assert "Best: model.N=" in run(*train, "-m", "model.N=2,3", "data.fold=0", env=env)
        for name in (
            "explain/templates/explain.js",
            "data/checksums.txt",
            "../hydra_plugins/deepirt_sweeper.py",
        ):
            assert Path("site/deepirt", name).is_file()
