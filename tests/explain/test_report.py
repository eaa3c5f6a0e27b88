import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.explain import tables, trajectory
from support import MODELS, quick

ODD = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "=1+cmd|' /C calc'!A0",
    r"$\frac{",
    "分数 كسور",
]


@pytest.mark.slow
@pytest.mark.parametrize("model", [m for m in MODELS if not m.startswith(("ibkt_", "bkt_"))])
def test_every_family_is_explained(model, answers):
    report = deepirt.report(quick(answers, model), answers)
    assert report.scores["answers"] == 18 * 25
    assert (
        report.tables["accuracy_by_skill"]["answers"].sum()
        == report.tables["calibration"]["answers"].sum()
        == 450
    )
    assert report.tables["correlations"].set_index("source")["item analysis"]["IRT"] > 0.9
    assert "Do the estimates follow" in report.save("out").read_text()


@pytest.mark.slow
def test_odd_ids_stay_text_in_the_tables_and_figures(cli, answers):
    log = answers.replace({"student": {f"s{n + 1}": name for n, name in enumerate(ODD)}})
    log["skills"] = [(ODD[int(item[1:]) % 5],) for item in log["item"]]
    log.to_parquet("log.parquet")
    pd.DataFrame({"item": [f"q{n + 1}" for n in range(12)], "difficulty": [1, 2, 3] * 4}).to_csv(
        "items.csv"
    )
    cli(
        "train",
        "data=file",
        "data.path=log.parquet",
        "data.item_table=items.csv",
        "model=irt",
        "hydra.run.dir=run",
    )
    cli("explain", "run", "-o", "out", "--figures", "png", "svg", "pdf")
    for path in Path("out").glob("*.csv"):
        cells = {cell for row in csv.reader(path.open(encoding="utf-8-sig")) for cell in row}
        assert not [cell for cell in cells if cell.startswith("=")]
    assert Path("out/skills.csv").read_text().startswith("\ufeff")
    assert set(pd.read_csv("out/skills.csv")["skill"].str.lstrip("'")) == set(ODD)
    for suffix, start in ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml"):
        assert Path(f"out/trajectory.{suffix}").read_bytes().startswith(start)


def test_a_limit_on_work_keeps_a_class_and_all_who_are_named(answers, monkeypatch):
    tracer = quick(answers, "irt")
    whole = deepirt.report(tracer, answers).tables["trajectories"]
    monkeypatch.setattr("deepirt.explain.report.LEAST_WORK", 0)
    monkeypatch.setattr("deepirt.explain.report.WORK_AN_ANSWER", 0)
    limited = deepirt.report(tracer, answers).tables["trajectories"]
    assert (whole["student"].nunique(), limited["student"].nunique()) == (60, trajectory.A_CLASS)
    pd.testing.assert_frame_equal(limited, whole[: len(limited)])
    assert len(deepirt.report(tracer, answers, answers["student"].unique()).trajectories) == 60


def test_the_estimates_are_the_tracers_on_the_skills_practised():
    log = deepirt.dataset(students=30, items=40, skills=10, answers=4)
    tracer = quick(log, "monotone_irt")
    found = deepirt.report(tracer, log).tables["knowledge"].set_index(["student", "skill"])
    expected = tracer.knowledge(log).set_index(["student", "skill"])
    np.testing.assert_allclose(found["p_correct"], expected["p_correct"][found.index], atol=1e-6)


def test_wrong_way_moves_equal_a_replay_with_live_students(answers):
    tracer, log = quick(answers), answers[:100]
    same, other, margins = [], [], []
    for _, own in log.groupby("student"):
        student = tracer.student()
        for row in own.itertuples():
            before, skills = (
                student.predict(row.item),
                student.knowledge().set_index("skill")["p_correct"],
            )
            twin = tracer.student(state=student.to_bytes())
            twin.update(row.item, correct=1 - row.correct)
            student.update(row.item, correct=row.correct)
            margin = student.predict(row.item) - twin.predict(row.item)
            margins.append(margin * (2 * row.correct - 1))
            same.append((student.predict(row.item) - before) * (2 * row.correct - 1))
            moved = student.knowledge().set_index("skill")["p_correct"] - skills
            other += list(moved.drop(list(row.skills)) * (2 * row.correct - 1))
    found = deepirt.report(tracer, log).tables["consistency"]
    assert found["reversed"][0] == pytest.approx(np.mean(np.array(margins) < -1e-6), abs=0.011)
    assert found["moves"].tolist() == [100, 200]
    assert found["wrong_way"].tolist() == pytest.approx(
        [np.mean(np.array(x) < -1e-6) for x in (same, other)], abs=0.011
    )
    assert found["mean_change"].tolist() == pytest.approx(
        [np.abs(x).mean() for x in (same, other)], abs=1e-6
    )


def test_item_analysis_takes_first_attempts_of_ten_students_or_more(answers):
    log = pd.concat([answers, answers[:225:25].assign(item="rare")])
    tracer = quick(log, "irt", refit=True, data__test_fraction=0)
    report = deepirt.report(tracer, log, skills=["skill 1"])
    expected = 1 - answers.drop_duplicates(["student", "item"]).groupby("item")["correct"].mean()
    found = report.tables["difficulty"].set_index("item")["item analysis"]
    assert found.to_dict() == pytest.approx(expected[["q1", "q4", "q7", "q10"]].to_dict())
    assert "flatters" in report.save("out").read_text()
    with pytest.raises(deepirt.DeepIRTError, match="no skill 'nope'"):
        deepirt.report(tracer, log, skills=["nope"])


@pytest.mark.parametrize("model", ["deep_irt", "bkt"])
@pytest.mark.slow
def test_a_single_answer_on_a_new_item_still_gets_a_page(model, answers):
    log = pd.DataFrame({"student": ["new"], "item": "other", "skill": "skill 1", "correct": 1})
    page = deepirt.report(quick(answers, model), log).save("out", ["png"]).read_text()
    assert ("training never met" in page) == (model == "deep_irt")


def test_another_course_is_refused_or_shown_by_its_own_skills(answers):
    tracer = quick(answers, "irt")
    other = answers.assign(skills=[(f"other {own[0]}",) for own in answers["skills"]])
    with pytest.raises(deepirt.DeepIRTError, match=r"knows none of the skills.*deepirt analyze"):
        deepirt.report(tracer, other)

    is_shared = answers["skills"] == ("skill 1",)
    report = deepirt.report(
        tracer, other.assign(skills=answers["skills"].where(is_shared, other["skills"]))
    )
    assert set(report.tables["knowledge"]["skill"]) == {"skill 1", "other skill 2", "other skill 3"}
    page = report.save("out").read_text()
    assert "On the 2 that the model never met" in page
    assert ">skill 2<" not in page


def test_answers_that_the_model_learned_from_are_counted(answers):
    answers.to_parquet("log.parquet")
    tracer = quick("log.parquet", "irt", "run")
    split = pd.read_parquet("run/split.parquet")
    is_tested = answers["student"].isin(split.query("test > 0")["student"])
    subset = answers[:1000]
    report = deepirt.report(tracer, subset)
    learned = np.count_nonzero(~is_tested[:1000])
    page = report.save("out").read_text()
    assert f"learned from {learned} of these 1,000 answers" in page
    assert "Checked on" not in page

    assert deepirt.report(tracer, answers[is_tested]).learned == 0
    same_ids = deepirt.dataset(students=60, items=12, skills=3, answers=25, seed=5)
    assert deepirt.report(tracer, same_ids).learned == 0
    Path("log.parquet").unlink()
    assert "If it learned from these" in deepirt.report(tracer, subset).save("out").read_text()


def test_retries_and_long_gaps_get_their_own_calibration(answers):
    """Every wrong answer is put right at once, which a model of one ability cannot foresee."""
    tries = answers.drop_duplicates(["student", "item"])
    retries = tries[tries["correct"] == 0].assign(correct=1)
    log = pd.concat([tries, retries]).sort_index(kind="stable").reset_index(drop=True)
    step = log.groupby("student").cumcount()
    log["time"] = 60 * step + 100_000 * (step >= 5)
    report = deepirt.report(quick(tries, "irt"), log)
    kinds = report.tables["calibration_by_kind"].set_index("kind")
    assert kinds["answers"].to_dict() == {
        "a student's first answer": 60,
        "first tries": len(tries),
        "immediate retries": len(retries),
        "answers after a day or more away": 60,
    }
    predicted = report.tracer.predict(log)["p_correct"][log.duplicated(["student", "item"])]
    off_by = 1 - predicted.mean()
    assert kinds["off_by"]["immediate retries"] == pytest.approx(off_by)
    assert f"<b>{100 * off_by:.1f}</b> on immediate retries" in report.save("out").read_text()


def test_text_stays_text_in_every_kind_of_table():
    frame = pd.DataFrame(
        {"=name": ["@SUM(A1)", "-5", "-x", "a|b *c* 50%_&"], "x": [-1.5, None, 2, 3]}
    )
    tables.write_csv(frame, Path("t.csv"))
    assert Path("t.csv").read_text() == "'=name,x\n'@SUM(A1),-1.5\n-5,\n'-x,2\na|b *c* 50%_&,3\n"
    assert r"| a\|b \*c\* 50%\_\& | 3.000 |" in tables.markdown(frame)
    assert r"a$|$b {*}c{*} 50\%\_\& & 3.000 \\" in tables.latex(frame)


@pytest.mark.parametrize("model", ["akt", "monotone_irt", "practice_irt"])
def test_trajectories_equal_the_knowledge_after_every_step(model, monkeypatch):
    """Each student is asked only about their own skills, whose numbers of items differ."""
    monkeypatch.setattr(trajectory, "FEW_QUESTIONS", 0)
    monkeypatch.setattr(trajectory, "STEPS", 7)
    log = deepirt.dataset(students=40, items=45, skills=20, answers=9)
    log["time"] = 5000 * log.groupby("student").cumcount()
    log = log.drop(log.index[4:9])  # a history shorter than those shown
    tracer, keys = quick(log, model, data__tag="both"), ["student", "skill", "step"]
    shown = deepirt.report(tracer, log).tables["trajectories"].set_index(keys)["p_correct"]
    every = tracer.knowledge(log, every_step=True).set_index(keys)["p_correct"]
    assert shown.to_numpy() == pytest.approx(every[shown.index].to_numpy(), abs=1e-5)
