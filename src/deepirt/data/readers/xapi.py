"""xAPI statements: who did what to which object, and with what result."""

from typing import Any

from deepirt.data.readers import values
from deepirt.data.readers.coded import Coded
from deepirt.data.readers.groups import is_repeat
from deepirt.data.readers.leaks.merging import COPY
from deepirt.data.readers.rows import Rows

# The parts, and the names that `cells` gives them.
COLUMNS = {
    "student": ("actor",),
    "item": ("object",),
    "correct": ("result",),
    "time": ("timestamp",),
    "duration": ("duration",),
    "verb": ("verb",),
    "statement": ("statement",),
    "home": ("homepage",),
}


def is_statement(record: dict[str, Any]) -> bool:
    if "actor" not in record:
        return False
    return all(isinstance(record.get(name), dict) for name in ("actor", "verb", "object"))


def cells(statement: dict[str, Any]) -> dict[str, Any]:
    actor = statement["actor"]
    account = _part(actor, "account")
    result = _part(statement, "result")
    ids = [actor.get("mbox"), account.get("name"), actor.get("openid"), actor.get("mbox_sha1sum")]
    return {
        "actor": next((found for found in ids if found is not None), None),
        "homePage": account.get("homePage"),
        "verb": statement["verb"].get("id"),
        "object": statement["object"].get("id"),
        "result": _success(result),
        "timestamp": statement.get("timestamp") or statement.get("stored"),
        "duration": result.get("duration"),
        "statement": statement.get("id"),
    }


def _part(record: dict[str, Any], name: str) -> dict[str, Any]:
    return record[name] if isinstance(record.get(name), dict) else {}


def _success(result: dict[str, Any]) -> Any:
    """`success`, or where a tool gives only a score, its share of the points."""
    success = result.get("success")
    if success is not None:
        return int(success) if isinstance(success, bool) else success
    score = _part(result, "score")
    if score.get("scaled") is not None:
        return score["scaled"]
    points = values.number(str(score.get("raw")))
    most = values.number(str(score.get("max")))
    return points / most if most > 0 else None


def prepare(rows: Rows) -> None:
    """Leaves the statements of the verb `answered` that were not voided, each once."""
    columns = rows.columns
    voids = columns["verb"].where(lambda verb: verb.endswith("/voided"))
    voided = set(columns["item"].at(voids).cells()) - {""}
    rows.drop(columns["verb"].where(lambda verb: not verb.endswith("/answered")), "another verb")
    rows.drop(columns["statement"].where(voided.__contains__), "voided")
    again = is_repeat(columns["statement"].codes) & columns["statement"].where(bool)
    rows.drop(again, COPY, rows.report.merged)
    if columns["student"].decides(columns["home"]) is None:  # one name, on two sites
        columns["student"] = columns["home"].pair(columns["student"]).map(" ".join).map(str.strip)
    for part, name in ("time", "timestamp"), ("duration", "duration"):
        is_own = rows.report.columns.get(part) == name
        if is_own and _is_blank(columns[part]):
            del columns[part]
            del rows.report.columns[part]
    for part in "verb", "statement", "home":
        del columns[part]
        del rows.report.columns[part]


def _is_blank(column: Any) -> bool:
    return not any(column.labels) if isinstance(column, Coded) else column.null_count == len(column)
