"""We replace only what we wrote.

A run, a saved model or a student state says in its own bytes that it is ours. A CSV file cannot,
so each table and each file of a report has a receipt in `.deepirt/` beside it, with its checksum.
A file that was edited since is the user's, and so is any link.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from deepirt import files
from deepirt.errors import DeepIRTError

RECEIPTS = ".deepirt"
Kind = Literal["table", "report", "model", "export"]


def check_replaceable(path: Path, is_ours: Callable[[Path], bool]) -> None:
    """The rule. Passes if nothing is at `path`, or a plain file for which `is_ours` holds."""
    if not os.path.lexists(path):
        return
    with files.writing(path):
        if path.is_file() and not path.is_symlink() and is_ours(path):
            return
    raise DeepIRTError(
        f"{path.parent} already has a {path.name} that this command did not write, or that has "
        "changed since. Choose another place for the output, or move that file."
    )


def claim(folder: Path, names: Iterable[str]) -> None:
    """Refuses a folder that has anything under these names, before a new run takes it."""
    for name in names:
        check_replaceable(folder / name, lambda path: False)


def check_report(
    folder: Path, names: Iterable[str], inputs: Iterable[Path] = (), kind: Kind = "report"
) -> None:
    """Refuses now, ahead of long work, what `report` would refuse at its end."""
    _check(folder, names, kind, list(inputs))


@contextmanager
def table(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a path to write one table at, which then becomes `path`.

    `inputs` are the files that the table is made from. They are never replaced, even if ours.
    """
    _check(path.parent, [path.name], "table", list(inputs))
    with _staging(path.parent) as staged:
        yield staged / path.name
        _check(path.parent, [path.name], "table", ())  # one may have appeared in the meantime
        _publish(staged / path.name, path, "table")


@contextmanager
def report(folder: Path, inputs: Iterable[Path] = (), kind: Kind = "report") -> Iterator[Path]:
    """Yields an empty directory for a report's files, which then move into `folder`.

    They replace our earlier report there, and none of it is left. If one would replace anything
    else, or one of the `inputs`, nothing changes. Files of one `kind` never replace another's.
    """
    inputs = list(inputs)
    with _staging(folder) as staged:
        yield staged
        names = sorted(path.name for path in staged.iterdir())
        _check(folder, names, kind, inputs)
        for receipt in (folder / RECEIPTS).glob("*.json"):
            old = folder / receipt.stem
            if old.name not in names and _is_ours(old, kind) and not _is_among(old, inputs):
                old.unlink()
                receipt.unlink()
        for name in names:
            _publish(staged / name, folder / name, kind)


def _check(folder: Path, names: Iterable[str], kind: Kind, inputs: Iterable[Path]) -> None:
    for name in names:
        path = folder / name
        if _is_among(path, inputs):
            raise DeepIRTError(f"{path} is the log itself. Choose another name for the output.")
        check_replaceable(path, lambda found: _is_ours(found, kind))


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _receipt(path: Path) -> Path:
    return path.parent / RECEIPTS / f"{path.name}.json"


def _is_ours(path: Path, kind: Kind) -> bool:
    try:
        receipt = json.loads(_receipt(path).read_bytes())
        same_kind = receipt["kind"] == kind and not path.is_symlink()
        return same_kind and files.checksum(path) in receipt["sha256"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """An empty directory on the same disk as `folder`, so that moving a file out is atomic."""
    with files.writing(folder):
        receipts = folder / RECEIPTS
        receipts.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(dir=receipts) as staged:
                yield Path(staged)
        finally:
            if not any(receipts.iterdir()):  # a refused command leaves nothing behind
                receipts.rmdir()


def _publish(staged: Path, path: Path, kind: Kind) -> None:
    # The receipt goes first and covers both files, so either is ours if the process is killed.
    checksums = [files.checksum(found) for found in (staged, path) if found.exists()]
    files.write_json(_receipt(path), {"kind": kind, "sha256": checksums})
    staged.replace(path)
