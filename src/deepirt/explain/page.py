"""Self-contained HTML pages. Every value is escaped, and the page may fetch nothing."""

import re
from pathlib import Path
from typing import Any

import jinja2

from deepirt import files
from deepirt.explain import tables

PAGE = "report.html"


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def _is_figure(text: str) -> bool:
    """Whether a cell is a number, or a few of them as in "0.5 to 0.7", and so aligns right."""
    return bool(re.fullmatch(r"[-+<–\d.,% ±eto]+", text))


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_templates.filters["percent"] = _percent
_templates.filters["grouped"] = "{:,}".format
_templates.filters["rows"] = tables.rows
_templates.tests["figure"] = _is_figure


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fills a file of `templates/` with `values`."""
    files.write(path, _templates.get_template(template).render(values))
