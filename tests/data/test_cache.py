from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from deepirt.cli import config
from deepirt.data import cache, own_files, source
from deepirt.data.settings import DataSettings
from support import quick


@pytest.fixture
def load(monkeypatch, answers):
    """Loads log.csv as a new process would, and says whether it was parsed."""
    monkeypatch.setenv("DEEPIRT_CACHE", "cache")
    monkeypatch.setattr(cache, "MIN_BYTES", 1)
    time = pd.date_range("2024-01-01", periods=len(answers), freq="min")
    answers.assign(time=time, problem="p", hints=2).to_csv("log.csv")
    settings, read, calls = (
        DataSettings.parse(config.compose(["data=file", "data.path=log.csv"])["data"]),
        own_files.read_log,
        [],
    )
    monkeypatch.setattr(own_files, "read_log", lambda *a, **k: calls.append(a) or read(*a, **k))

    def loaded():
        source._recent.clear()
        calls.clear()
        return source.load(settings), bool(calls)

    return loaded


@pytest.mark.slow
def test_a_large_log_is_parsed_once_and_then_mapped(load, answers):
    assert load()[1]
    log, parsed = load()
    assert not parsed
    assert isinstance(log.question.base, np.memmap)
    direct = own_files.load("log.csv")
    pd.testing.assert_frame_equal(log.frame(), direct.frame())
    assert (log.checksum, log.reports) == (direct.checksum, direct.reports)
    assert quick("log.csv").metrics["test"] == quick(answers).metrics["test"]


def test_a_changed_file_or_a_damaged_entry_is_parsed_again(load, answers):
    load()
    (array,) = cache.folder().glob("*/question.npy")
    array.write_bytes(array.read_bytes()[:200])
    assert load()[1]
    for size in range(10, 16):
        answers[:size].to_csv("log.csv")
        assert len(load()[0]) == size
    assert len(list(cache.folder().glob("*/log.json"))) == cache.KEPT


def test_a_cache_that_cannot_be_written_is_done_without(load, answers):
    Path("cache").write_text("a file is in the way")
    assert len(load()[0]) == len(answers)


def test_other_reading_code_parses_the_file_again(load, monkeypatch):
    load()
    monkeypatch.setattr(cache, "code_checksum", lambda: "mended")
    assert load()[1]
