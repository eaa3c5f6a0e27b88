"""The tutorials run as they are written."""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest

import deepirt
from support import ROOT, run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "shown"), [("tutorial", "Ask next: q"), ("own-model", "test  AUC")]
)
def test_page_runs(page, shown):
    """A block that starts with a file's name is saved as that file. Others run in turn."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    text, output = (ROOT / "docs" / f"{page}.md").read_text(), ""
    for kind, block in re.findall(r"^```(python|sh|yaml)\n(.*?)^```", text, re.S | re.M):
        if name := re.match(r"# ([\w/]+\.(py|yaml))\n", block):
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(block)
        else:
            output += run(
                *([sys.executable] if kind == "python" else ["bash", "-e"]), "-c", block, env=env
            )
    assert shown in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "shown"), [(0, "The chance on q2 is 0."), (1, "PyktSakt, test AUC")]
)
def test_padded_models_run(number, shown, capsys):
    text = (ROOT / "docs" / "padded-models.md").read_text()
    block = re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)[number]
    if "from pykt" in block:
        pytest.importorskip("pykt.models.sakt")
    Path("example.py").write_text(block)
    runpy.run_path("example.py", run_name="__main__")
    assert shown in capsys.readouterr().out


@pytest.mark.slow
def test_the_tutor_page_runs(capsys):
    text = (ROOT / "docs" / "tutor.md").read_text()
    Path("tutor.py").write_text("".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)))
    runpy.run_path("tutor.py")
    printed = capsys.readouterr().out
    assert re.search(r"Placed after [1-9]\d? answers", printed)
    assert re.search(r"After 500 failures: \d%", printed)
    assert "Rebuilt 300 students" in printed


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text()
    assert set(re.findall(r"`deepirt\.([A-Za-z]\w+)", text)) == set(deepirt.__all__)
