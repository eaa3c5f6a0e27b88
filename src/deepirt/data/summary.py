"""What a log holds and how it was read, in figures and in words."""

from typing import Any, NamedTuple

import numpy as np

from deepirt.data.log import Log, Report

_MOST_UNUSED = 40  # columns that are named


class Fact(NamedTuple):
    label: str
    text: str


def counts(log: Log) -> dict[str, Any]:
    """The columns of the paper's Table 1."""
    lengths = np.diff(log.offsets)
    return {
        "students": len(log.students),
        "items": len({question.item for question in log.questions} - {""}),
        "skills": len({skill for question in log.questions for skill in question.skills}),
        "answers": len(log),
        "correct_rate": np.count_nonzero(log.correct) / len(log),
        "length_mean": float(lengths.mean()),
        "length_sd": float(lengths.std()),
        "length_min": int(lengths.min()),
        "length_median": float(np.median(lengths)),
        "length_max": int(lengths.max()),
    }


def brief(log: Log) -> str:
    """A few lines, for the start of a run."""
    found = counts(log)
    sizes = ", ".join(f"{found[n]:,} {n}" for n in ("answers", "students", "items", "skills"))
    lines = [f"Read {sizes}, {found['correct_rate']:.1%} right."]
    for report in log.reports:
        clauses = [f"  {report.source} ({report.format}): {report.rows:,} rows"]
        clauses += [f"dropped {n:,} ({reason})" for reason, n in report.dropped.items()]
        clauses += [f"merged {n:,} ({reason})" for reason, n in report.merged.items()]
        lines.append(", ".join(clauses))
        if report.ordered_by:
            lines.append(f"  Ordered by {report.ordered_by}.")
        lines += [f"  {note}" for note in report.notes]
    return "\n".join(lines)


def describe(log: Log) -> str:
    """What `deepirt inspect` prints."""
    facts = [fact for report in log.reports for fact in _reading_facts(report)]
    facts += _content_facts(log)
    return "\n".join(f"{fact.label:<13} {fact.text}" for fact in facts)


def _reading_facts(report: Report) -> list[Fact]:
    facts = [Fact("file", report.source), Fact("format", report.format)]
    facts += [Fact(f"  {part}", f"column {name!r}") for part, name in report.columns.items()]
    if report.unused:
        names = [repr(name[:60]) for name in report.unused[:_MOST_UNUSED]]
        if len(report.unused) > _MOST_UNUSED:
            names.append(f"and {len(report.unused) - _MOST_UNUSED:,} more")
        facts.append(Fact("  not used", ", ".join(names)))
    if report.ordered_by:
        facts.append(Fact("ordered by", report.ordered_by))
    facts.append(Fact("rows", f"{report.rows:,}"))
    for action, tally in ("dropped", report.dropped), ("merged", report.merged):
        texts = [f"{n:,} ({reason})" for reason, n in tally.items()]
        facts += [Fact(f"  {action}", text) for text in texts or ["0"]]
    return facts + [Fact("note", note) for note in report.notes]


def _content_facts(log: Log) -> list[Fact]:
    found = counts(log)
    facts = [Fact(name, f"{found[name]:,}") for name in ("answers", "students", "items", "skills")]
    if found["skills"]:
        skills = np.array([min(len(q.skills), 2) for q in log.questions], np.int8)[log.question]
        facts.append(Fact("  none", f"{np.count_nonzero(skills == 0):,} answers"))
        facts.append(Fact("  several", f"{np.count_nonzero(skills == 2):,} answers"))
    facts.append(Fact("correct rate", f"{found['correct_rate']:.2%}"))
    length = (
        f"{found['length_mean']:.2f} ± {found['length_sd']:.2f} answers a student (least "
        f"{found['length_min']:,}, median {found['length_median']:,.0f}, most "
        f"{found['length_max']:,})"
    )
    return [*facts, Fact("length", length)]
