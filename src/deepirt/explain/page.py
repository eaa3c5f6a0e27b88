"""Self-contained HTML pages. Every value is escaped, and the page may fetch nothing."""

import re
from pathlib import Path
from typing import Any

import jinja2

from deepirt import files
from deepirt.explain import tables

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_templates.filters["percent"] = lambda share: f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"
_templates.filters["grouped"] = "{:,}".format
_templates.filters["rows"] = tables.rows
_templates.tests["figure"] = lambda text: bool(re.fullmatch(r"[-+<–\d.,% ±eto]+", text))


def write_page(path: Path, template: str, **values: Any) -> None:
    files.write(path, _templates.get_template(template).render(values))
