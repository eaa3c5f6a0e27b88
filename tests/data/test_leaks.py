"""A clean log of coin flips, damaged as exports are. It comes back whole, or the cause is named."""

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.data.readers import read_log

START = pd.Timestamp("2024-01-20 09:00:00")


def coin_flips(seed, retries=0.0, items=40):
    """60 students, eight answers a day. An item has one to three skills, always the same."""
    rng = np.random.default_rng(seed)
    skills = [
        tuple(sorted(f"k{k}" for k in rng.choice(30, rng.integers(1, 4), replace=False)))
        for _ in range(items)
    ]
    rows = []
    for student in range(60):
        item = rng.integers(items)
        for step in range(rng.integers(30, 50)):
            if rng.random() >= retries:
                item = (item + rng.integers(1, items)) % items
            seconds = step // 8 * 86_400 + step % 8 * 90 + rng.integers(60) + student
            rows.append((f"s{student}", f"q{item}", skills[item], seconds))
    log = pd.DataFrame(rows, columns=["student", "item", "skills", "time"])
    log["time"] = START + pd.to_timedelta(log["time"], "s")
    return log.assign(correct=rng.integers(2, size=len(log)), order=np.arange(len(log)))


def one_skill(log):
    return log.assign(skills=[skills[:1] for skills in log["skills"]])


def by_day(log):
    return log.assign(time=log["time"].dt.floor("D"))


def saved(log, *parts):
    """As a file would have it, with no mark of having been read before."""
    rows = log.assign(skill=[s if isinstance(s, str) else "~~".join(s) for s in log["skills"]])
    return rows[["student", "skill", "correct", *parts]].reset_index(drop=True)


def answers(log, items=True):
    columns = (
        ["student", "item", "skills", "correct"] if items else ["student", "skills", "correct"]
    )
    return log.sort_values("student", kind="stable")[columns].to_numpy().tolist()


def twice(log):
    return pd.concat([log, log])


def overlapping(log):
    """Two exports, which share a fifth of each student's answers."""
    share = log.groupby("student").cumcount() / log.groupby("student")["item"].transform("size")
    return pd.concat([log[share < 0.6], log[share >= 0.4]])


def overlapping_days(log):
    day = (log["time"] - START.floor("D")).dt.days
    return pd.concat([log[day <= 2], log[day >= 1]])


def joined(log, on=None):
    """A join repeats every row, or those of a third of the items or students."""
    copies = 2 if on is None else np.where(log[on].str[1:].astype(int) % 3, 1, 3)
    return log.loc[log.index.repeat(copies)]


def at_random(log):
    return log.loc[log.index.repeat(np.random.default_rng(0).integers(1, 4, len(log)))]


def skill_rows(log):
    return log.explode("skills")


def milliseconds_apart(log):
    rows = skill_rows(log)
    return rows.assign(
        time=rows["time"] + pd.to_timedelta(5 * rows.groupby(level=0).cumcount(), "ms")
    )


def own_ids(rows):
    return rows.assign(order=np.arange(len(rows)))


def with_blank_skill(log):
    return skill_rows(log.assign(skills=[(*skills, "") for skills in log["skills"]]))


def newest_first(log):
    return log.sort_values("time", ascending=False)


PROVEN = {
    "twice, by time": lambda log: saved(twice(log), "item", "time"),
    "twice, by order": lambda log: saved(twice(log), "item", "order"),
    "twice, by time, with new ids": lambda log: saved(own_ids(twice(log)), "item", "time", "order"),
    "twice, by day": lambda log: saved(by_day(twice(log)), "item", "time"),
    "twice, shuffled": lambda log: saved(twice(log).sample(frac=1, random_state=0), "item", "time"),
    "overlap, by time": lambda log: saved(overlapping(log), "item", "time"),
    "overlap, by order": lambda log: saved(overlapping(log), "item", "order"),
    "overlap, by day": lambda log: saved(by_day(overlapping_days(log)), "item", "time"),
    "a few rows again": lambda log: saved(pd.concat([log, log[5::900]]), "item", "time"),
    "join, by time": lambda log: saved(at_random(log), "item", "time"),
    "skill rows": lambda log: saved(skill_rows(log), "item"),
    "skill rows, by day": lambda log: saved(by_day(skill_rows(log)), "item", "time"),
    "skill rows 5 ms apart": lambda log: saved(milliseconds_apart(log), "item", "time"),
    "skill rows with ids": lambda log: saved(own_ids(skill_rows(log)), "item", "order"),
    "skill rows, one blank": lambda log: saved(with_blank_skill(log), "item"),
    "skill rows, one blank, by time": lambda log: saved(with_blank_skill(log), "item", "time"),
    "skill rows, twice": lambda log: saved(twice(skill_rows(log)), "item", "time"),
    "skill rows, by time, no items": lambda log: saved(skill_rows(log), "time"),
    "newest first, by day": lambda log: saved(by_day(newest_first(log)), "item", "time"),
}


@pytest.mark.slow
@pytest.mark.parametrize("retries", [0, 0.3])
@pytest.mark.parametrize("name", PROVEN)
def test_what_the_file_proves_is_merged_and_counted(name, retries):
    log = coin_flips(len(name), retries)
    damaged = PROVEN[name](log)
    found = read_log(damaged)
    items = "item" in damaged
    assert answers(found.frame(), items) == answers(log, items)
    assert sum(found.reports[0].merged.values()) == len(damaged) - len(log)
    pd.testing.assert_frame_equal(deepirt.read(found.frame()), found.frame())


def paired_skills(log):
    """Each of ten skills always comes with a partner of its own; others come alone."""
    number = log["item"].str[1:].astype(int) % 20
    return log.assign(skills=[(f"a{n}", f"b{n}")[: 1 + n % 2] for n in number])


def two_skills(log):
    rng = np.random.default_rng(0)
    drawn = (sorted(f"k{k}" for k in rng.choice(30, 2, replace=False)) for _ in range(len(log)))
    return log.assign(skills=list(map(tuple, drawn)))


def unchanged(log):
    return log


def by_skill(log):
    return skill_rows(log).sort_values("skills", kind="stable")


# The log, its damage, the columns that are left, and the cause that must be named.
SHOWN = {
    "join": (unchanged, joined, ["item"], "previous row's item"),
    "join on items": (unchanged, lambda log: joined(log, "item"), ["item"], "previous row's item"),
    "join on students": (unchanged, lambda log: joined(log, "student"), ["item"], "previous row"),
    "join, with ids": (unchanged, lambda log: own_ids(joined(log)), ["item", "order"], "previous"),
    "join, by day": (unchanged, lambda log: by_day(joined(log)), ["item", "time"], "previous row"),
    "join, no items": (one_skill, joined, [], "previous row's skill"),
    "twice": (unchanged, twice, ["item"], "earlier stretch"),
    "twice, no items": (one_skill, twice, [], "earlier stretch"),
    "overlap": (unchanged, overlapping, ["item"], "earlier stretch"),
    "skill rows, no items": (paired_skills, skill_rows, [], "row of another skill"),
    "any two skills, no items": (two_skills, skill_rows, [], "row of another skill"),
    "5 ms apart, no items": (unchanged, milliseconds_apart, ["time"], "row of another skill"),
}


@pytest.mark.slow
@pytest.mark.parametrize("retries", [0, 0.3])
@pytest.mark.parametrize("name", SHOWN)
def test_what_only_the_data_show_is_refused_and_the_setting_settles_it(name, retries):
    prepare, damage, parts, cause = SHOWN[name]
    log = prepare(coin_flips(len(name), retries))
    damaged = saved(damage(log), *parts)
    with pytest.raises(deepirt.DeepIRTError, match=f"{cause}.*repeats=merge.*repeats=keep"):
        deepirt.read(damaged)
    merged = deepirt.read(damaged, repeats="merge")
    assert answers(merged, "item" in parts) == answers(log, "item" in parts)
    kept = deepirt.read(damaged, repeats="keep")
    assert len(kept) == len(damaged)
    for settled in merged, kept, kept[kept["student"] > "s3"]:
        assert answers(deepirt.read(settled), False) == answers(settled, False)


def test_copies_in_no_pattern_are_merged_where_there_are_no_retries():
    log = coin_flips(0)
    with pytest.raises(deepirt.DeepIRTError, match="previous row's item"):
        deepirt.read(saved(at_random(log), "item"))
    assert answers(deepirt.read(saved(at_random(log), "item"), repeats="merge")) == answers(log)


def test_skill_rows_far_apart_are_found():
    log = coin_flips(0, items=400).drop_duplicates(["student", "item"])
    with pytest.raises(deepirt.DeepIRTError, match="earlier row's item"):
        deepirt.read(saved(by_skill(log), "item"))
    merged = deepirt.read(saved(by_skill(log), "item"), repeats="merge")
    assert sorted(answers(merged)) == sorted(answers(log))


@pytest.mark.parametrize("repeats", [None, "merge"])
def test_skill_rows_that_cannot_be_told_apart_are_refused_with_no_false_mend(repeats):
    damaged = saved(skill_rows(coin_flips(0, items=2000)))
    with pytest.raises(deepirt.DeepIRTError, match="each answer's item and time") as refusal:
        deepirt.read(damaged, repeats=repeats)
    assert "repeats=merge" not in str(refusal.value)


def in_bundles(log):
    """Answers come two at a time."""
    bundle = log.groupby("student").cumcount() // 2
    return log.assign(time=log.groupby(["student", bundle])["time"].transform("first"))


SORTED = {
    "the whole file": (unchanged, ["correct"], ["item"]),
    "each student": (unchanged, ["student", "correct"], ["item"]),
    "each student, no items": (one_skill, ["student", "correct"], []),
    "each skill": (
        lambda log: log.assign(skills=log["item"].str[-1]),
        ["skills", "correct"],
        ["item"],
    ),
    "each day": (by_day, ["student", "time", "correct"], ["item", "time"]),
    "each bundle": (in_bundles, ["student", "time", "correct"], ["item", "time"]),
}


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("name", SORTED)
def test_an_order_that_follows_the_result_is_refused_or_shuffled(name, ascending):
    prepare, keys, parts = SORTED[name]
    log = prepare(coin_flips(len(name), 0.1))
    directions = [key != "correct" or ascending for key in keys]
    damaged = saved(log.sort_values(keys, ascending=directions, kind="stable"), *parts)
    with pytest.raises(deepirt.DeepIRTError, match=r"sorted by result.*data\.repeats"):
        deepirt.read(damaged)
    assert len(deepirt.read(damaged, repeats="keep")) == len(log)
    results = deepirt.read(damaged, repeats="merge")["correct"].to_numpy()
    assert len(results) == len(log)
    assert np.mean(results[1:] == results[:-1]) == pytest.approx(0.5, abs=0.04)


def until_right(log):
    """A student stays on an item until it is right, so that only wrong answers are repeated."""
    moved_on = log["correct"].shift(fill_value=1) | (log["student"] != log["student"].shift())
    first = pd.Series(np.where(moved_on, log.index, 0)).cummax()
    return log.assign(**{part: log[part][first].to_numpy() for part in ("item", "skills")})


def by_minute(log):
    seconds = log.groupby("student").cumcount() * 20
    return log.assign(time=(START + pd.to_timedelta(seconds, "s")).dt.floor("min"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("parts", [["item"], ["item", "order"], ["item", "time"], ["time"], []])
@pytest.mark.parametrize("clock", [unchanged, by_day, by_minute, in_bundles])
def test_real_retries_are_never_refused_or_merged(clock, parts, seed):
    log = coin_flips(seed, retries=0.4, items=[6, 40, 400][seed])
    log = clock(until_right(log) if seed == 1 else log)
    found = deepirt.read(saved(log, *parts))
    assert answers(found, "item" in parts) == answers(log, "item" in parts)
    for some in found[found["student"] == "s7"], found[found["correct"] == 1], found[::2]:
        assert len(deepirt.read(some)) == len(some)


def test_a_log_that_was_read_is_not_trusted_once_it_is_damaged():
    log = deepirt.read(saved(coin_flips(0, 0.2), "item", "time"))
    assert answers(deepirt.read(twice(log))) == answers(log)
    assert answers(deepirt.read(skill_rows(log))) == answers(log)
    with pytest.raises(deepirt.DeepIRTError, match="sorted by result"):
        deepirt.read(log.drop(columns="time").sort_values("correct"))


def test_a_long_log_is_searched_through_a_sample(monkeypatch):
    monkeypatch.setattr("deepirt.data.readers.leaks.doubts._SAMPLE", 800)
    log = coin_flips(0, 0.2)
    assert len(deepirt.read(saved(log, "item"))) == len(log)
    assert answers(deepirt.read(saved(joined(log), "item"), repeats="merge")) == answers(log)


def test_steps_of_a_problem_are_not_taken_for_skill_rows():
    rows = skill_rows(coin_flips(0))
    rows["correct"] = np.random.default_rng(0).integers(2, size=len(rows))
    assert len(deepirt.read(saved(rows, "item"))) == len(rows)


def test_a_short_history_by_week_is_not_taken_for_copies():
    history = pd.DataFrame({"student": "a", "skill": "k", "correct": [0] * 10 + [1] * 10})
    assert len(deepirt.read(history.assign(time=[1] * 10 + [2] * 10))) == 20
