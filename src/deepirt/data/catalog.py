"""Public data sets with their published splits, downloaded from their sources on first use."""

import csv
import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from deepirt.data.log import Log, Question, Report, join
from deepirt.data.own_files import with_test
from deepirt.data.readers import read_log
from deepirt.errors import DeepIRTError, check_choice
from deepirt.files import checksum

HOST = "https://raw.githubusercontent.com"
REPOSITORIES = {
    "DeepIRT": "ckyeungac/DeepIRT/7749767d30adb4ef12889ea47e0bcfefedafb046",
    "AKT": "arghosh/AKT/01b7e8d7d7c862cabc9467108e3e7f2555653a88",
    "pykt-toolkit": "pykt-team/pykt-toolkit/f766468f1d3083f737e5fde22a17a08de0d52552",
    "learner-performance-prediction": (
        "theophilee/learner-performance-prediction/a7ae193aa6957003a764aed7c95b07666fd4f1da"
    ),
}
CHECKSUMS = dict(map(str.split, Path(__file__).with_name("checksums.txt").read_text().splitlines()))
REPEATS = (
    "assist2009_paper repeats an answer once for each of its skills, which inflates every score. "
    "It serves only to reproduce the paper; data=assist2009 has one row per answer."
)


def cache_folder() -> Path:
    named = os.environ.get("DEEPIRT_DATA")
    return Path(named).expanduser() if named else user_cache_path("deepirt")


def fetch(name: str) -> Path:
    path = cache_folder() / name
    folder, inside = name.split("/", 1)
    url = f"{HOST}/{REPOSITORIES[folder]}/{inside}"
    if not path.exists():
        import pooch

        try:
            pooch.retrieve(url, CHECKSUMS[name], path.name, path.parent)
        except (OSError, ValueError) as error:
            cause = "a wrong checksum" if type(error) is ValueError else type(error).__name__
            raise DeepIRTError(
                f"Cannot download {url} ({cause}). Try again, or save it as {path}; "
                "DEEPIRT_DATA moves that folder."
            ) from error
    elif checksum(path) != CHECKSUMS[name]:
        raise DeepIRTError(f"{path} has the wrong checksum. Delete it, and it is downloaded again.")
    return path


def _cells(name: str, separator: str = "\t") -> list[list[str]]:
    rows = csv.reader(fetch(name).read_text("utf-8").splitlines(), delimiter=separator)
    return [[cell.strip() for cell in row] for row in rows if row]


def _rename(log: Log, rename: Callable[[Question], Question]) -> Log:
    return replace(log, questions=[rename(question) for question in log.questions])


def _published(train: Path, test: Path, **options: Any) -> Log:
    return with_test(read_log(train, **options), read_log(test, **options))


def _paper(stem: str, repeats: str | None = None) -> Log:
    train = fetch(f"DeepIRT/data/{stem}_train.csv")
    test = fetch(f"DeepIRT/data/{stem}_test.csv")
    return _published(train, test, format="three-line", repeats=repeats)


def _of_skills(log: Log, names: dict[str, str]) -> Log:
    """The log with its tags as skills, and not as items."""
    return replace(_rename(log, lambda q: Question("", (q.item,))), skill_names=names)


def _assist2009_paper() -> Log:
    stem = "assist2009_updated/assist2009_updated"
    names = {row[0]: row[1] for row in _cells(f"DeepIRT/data/{stem}_skill_mapping.txt")}
    return replace(_of_skills(_paper(stem, repeats="keep"), names), caveat=REPEATS)


def _assist2015() -> Log:
    rows = _cells("DeepIRT/data/assist2015/assist2015_qname_qid")
    return _of_skills(_paper("assist2015/assist2015"), {tag: name for name, tag in rows})


def _with_skills(stem: str, table: str, separator: str) -> Log:
    rows = _cells(f"DeepIRT/data/{table}", separator)
    skills = {item: tuple(sorted(set(names.split("~~")) - {"", "."})) for item, _, names in rows}
    return _rename(_paper(stem), lambda q: Question(q.item, skills[q.item]))


def _akt(name: str) -> Log:
    """The first of AKT's five test folds holds the test students."""
    folds = [read_log(fetch(f"AKT/data/{name}_pid/{name}_pid_test{n}.csv")) for n in range(1, 6)]
    return with_test(join(*folds[1:]).log, folds[0])


def _assist2009() -> Log:
    ids = json.loads(fetch("AKT/data/assist2009_pid/skill.json").read_text("utf-8"))
    names = {str(tag): name.strip() for name, tag in ids.items()}
    return replace(_akt("assist2009"), skill_names=names)


def _pykt(name: str) -> Log:
    folder = f"pykt-toolkit/data/{name}"
    return _published(fetch(f"{folder}/train_valid.csv"), fetch(f"{folder}/test.csv"))


def _gervet(name: str) -> Log:
    folder = f"learner-performance-prediction/data/{name}"
    train = fetch(f"{folder}/preprocessed_data_train.csv")
    test = fetch(f"{folder}/preprocessed_data_test.csv")
    return _published(train, test, q_matrix=fetch(f"{folder}/q_mat.npz"))


@dataclass(frozen=True)
class Entry:
    load: Callable[[], Log]
    credit: str


_ASSISTMENTS = "ASSISTments (WPI)"
_STATICS = "Open Learning Initiative and DataShop (CMU)"
_ZHANG = ", prepared by Zhang et al. 2017"
CATALOG = {
    "assist2009_paper": Entry(_assist2009_paper, _ASSISTMENTS + _ZHANG),
    "assist2015": Entry(_assist2015, _ASSISTMENTS + _ZHANG),
    "statics2011": Entry(
        lambda: _with_skills("STATICS/STATICS", "STATICS/STATICS_qid_sid_sname", "\t"),
        _STATICS + _ZHANG,
    ),
    "synthetic": Entry(lambda: _paper("synthetic/synthetic"), "Piech et al. 2015" + _ZHANG),
    "fsai": Entry(
        lambda: _with_skills(
            "fsaif1tof3/fsaif1tof3", "fsaif1tof3/conceptname_question_id.csv", ","
        ),
        "Find Solution AI, prepared by Yeung 2019",
    ),
    "assist2009": Entry(_assist2009, _ASSISTMENTS + ", prepared by Ghosh et al. 2020"),
    "assist2017": Entry(
        lambda: _akt("assist2017"), _ASSISTMENTS + ", prepared by Ghosh et al. 2020"
    ),
    "assist2015_pykt": Entry(
        lambda: _pykt("assist2015"), _ASSISTMENTS + ", prepared by Liu et al. 2022 (pyKT)"
    ),
    "gervet_assist09": Entry(
        lambda: _gervet("assistments09"), _ASSISTMENTS + ", prepared by Gervet et al. 2020"
    ),
    "gervet_statics": Entry(
        lambda: _gervet("statics"), _STATICS + ", prepared by Gervet et al. 2020"
    ),
}


def is_meant(source: object) -> bool:
    """Whether `source` names a catalog set. A file of that name comes first."""
    return isinstance(source, str) and source in CATALOG and not Path(source).exists()


def load(name: str, test_fraction: float | None = None, repeats: str = "keep") -> Log:
    """A catalog set.

    Args:
        name: A key of `CATALOG`.
        test_fraction: If given, the set forgets its published split.
        repeats: The published rows are always kept. A run notes this, to read such files again.
    """
    check_choice("data.name", name, CATALOG)
    check_choice("data.repeats", repeats, ["keep"])
    log = CATALOG[name].load()
    report = _combined(log.reports)
    report.source = name
    report.notes = [f"Data: {CATALOG[name].credit}."]
    if test_fraction is None:
        return replace(log, reports=[report])
    extras = {name: column for name, column in log.extras.items() if name != "fold"}
    return replace(log, reports=[report], extras=extras, test_from=None)


def _combined(reports: list[Report]) -> Report:
    return replace(
        reports[0],
        rows=sum(report.rows for report in reports),
        dropped=dict(sum((Counter(report.dropped) for report in reports), Counter())),
        merged=dict(sum((Counter(report.merged) for report in reports), Counter())),
    )
