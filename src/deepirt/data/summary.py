"""What a log holds and how it was read, in figures and in words."""

from typing import Any

import numpy as np

from deepirt.data.log import Log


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
    sizes = "{answers:,} answers, {students:,} students, {items:,} items, {skills:,} skills"
    lines = [f"Read {sizes}, {{correct_rate:.1%}} right.".format(**counts(log))]
    for report in log.reports:
        changes = [f"dropped {n:,} ({reason})" for reason, n in report.dropped.items()]
        changes += [f"merged {n:,} ({reason})" for reason, n in report.merged.items()]
        read = f"  {report.source} ({report.format}): {report.rows:,} rows"
        lines += [", ".join([read, *changes]), *(f"  {note}" for note in report.notes)]
    return "\n".join(lines)


def describe(log: Log) -> str:
    rows: list[tuple[str, str]] = []
    for report in log.reports:
        rows += [("file", report.source), ("format", report.format)]
        rows += [(f"  {part}", f"column {name!r}") for part, name in report.columns.items()]
        rows.append(("rows", f"{report.rows:,}"))
        for action, tally in ("dropped", report.dropped), ("merged", report.merged):
            rows += [(f"  {action}", f"{n:,} ({reason})") for reason, n in tally.items()] or [
                (f"  {action}", "0")
            ]
        rows += [("note", note) for note in report.notes]
    found = counts(log)
    rows += [(name, f"{found[name]:,}") for name in ("answers", "students", "items", "skills")]
    named = np.array([min(len(question.skills), 2) for question in log.questions], np.int8)
    if found["skills"]:
        for label, size in ("  none", 0), ("  several", 2):
            rows.append((label, f"{np.count_nonzero(named[log.question] == size):,} answers"))
    rows.append(("correct rate", f"{found['correct_rate']:.2%}"))
    spread = "{length_mean:.2f} ± {length_sd:.2f} answers a student (least {length_min:,}, "
    spread += "median {length_median:,.0f}, most {length_max:,})"
    rows.append(("length", spread.format(**found)))
    return "\n".join(f"{label:<14}{text}" for label, text in rows)
