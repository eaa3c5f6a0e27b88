"""A user's own columns: features of answers, and vectors of items."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import deepirt
from deepirt.data import cache
from deepirt.data.log import join
from deepirt.data.readers import read_log

ANSWERS = pd.DataFrame({"student": ["a", "a", "b"], "item": ["q1", "q2", "q1"], "correct": 1})
VECTORS = np.array([[0.5, -1, 2e-3], [1, 0, 3]], np.float32)


def test_features_follow_their_answers():
    Path("log.csv").write_text(
        "student,item,correct,order,Self Rating\na,q1,1,3,2.5\na,q2,0,2,\na,q3,0,1,high\n"
    )
    log = read_log("log.csv", features=["self_rating", "mood"])
    np.testing.assert_array_equal(log.extras["self_rating"], [np.nan, np.nan, 2.5])
    assert log.extras["self_rating"].dtype == np.float32
    assert "mood" not in log.extras
    notes = " ".join(log.reports[0].notes)
    assert "1 unreadable value in column 'Self Rating'" in notes
    assert "'mood'" in notes
    frame = log.frame()
    pd.testing.assert_frame_equal(deepirt.read(frame, features=["self_rating"]), frame)


def item_table(form):
    items = pd.DataFrame({"item": ["q1", "q2"]})
    if form == "numbered":
        items.assign(**{f"text_{n}": VECTORS[:, n] for n in (2, 0, 1)}).to_csv("items", index=False)
    elif form == "parquet":
        items.assign(text=list(VECTORS)).to_parquet("items")
    elif form == "json":
        items.assign(text=VECTORS.tolist()).to_json("items", orient="records", lines=True)
    else:
        items.assign(text=VECTORS.tolist() if form == "list" else list(VECTORS)).to_csv("items")
    return "items"


@pytest.mark.parametrize("form", ["numbered", "parquet", "json", "list", "array"])
def test_item_vectors_survive_join_select_and_the_cache(form, monkeypatch):
    monkeypatch.setenv("DEEPIRT_CACHE", "cache")
    log = read_log(ANSWERS, item_table=item_table(form), item_vectors=["text", "absent"])
    log = cache.cached("key", lambda: join(log, log).log.select(np.array([1])))
    assert list(log.item_vectors) == ["text"]
    assert log.item_vectors["text"].items == ["q1", "q2"]
    np.testing.assert_array_equal(log.item_vectors["text"].values, VECTORS)
    assert all(question.skills == () for question in log.questions)


def test_vectors_of_unequal_width_are_refused():
    Path("items.csv").write_text('item,text\nq1,"[1, 2]"\nq2,"[1, 2, 3]"\n')
    with pytest.raises(deepirt.DeepIRTError, match="line 3, column 'text': this is not 2 numbers"):
        read_log(ANSWERS, item_table="items.csv", item_vectors=["text"])
