"""The study's file and its exports, when disks, locks and paths misbehave."""

import _thread
import itertools
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import designlab as dl
from bandits import Study
from bandits.cli import main
from bandits.study import database
from tests.bandits.studies import finish, new_study, scored, stored_rows

UNSEALED = Path(__file__).with_name("study-v1.db")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and names")


@pytest.fixture
def study(tmp_path):
    study = new_study(tmp_path / "s.db")
    study.tell(scored(study.ask()))
    study.tell(scored(study.ask())[:5])
    return study


@pytest.fixture
def unsealed(tmp_path):
    return Study(shutil.copy(UNSEALED, tmp_path))


def edit(study, statement):
    with closing(sqlite3.connect(study.path)) as connection, connection:
        connection.execute(statement)


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        tables = "settings", "actions", "batches", "evaluations"
        return [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


@pytest.mark.parametrize("kind", ["study", "unsealed"])
def test_a_cut_file_is_refused_and_left_alone(request, kind):
    study = request.getfixturevalue(kind)
    whole = study.path.read_bytes()
    for size in [*range(0, len(whole), 256), *range(len(whole) - 80, len(whole))]:
        study.path.write_bytes(whole[:size])
        with pytest.raises(dl.DesignError, match="damaged"):
            study.ask()
        assert study.path.read_bytes() == whole[:size]


def test_changed_bytes_are_refused_or_change_no_record(study):
    whole, records, refusals = study.path.read_bytes(), dump(study.path), []
    random = np.random.default_rng(0)
    for position in random.choice(np.flatnonzero(list(whole)), 400):
        damaged = bytearray(whole)
        damaged[position] ^= random.choice([whole[position], 1 << random.integers(8)])
        study.path.write_bytes(damaged)
        try:
            Study(study.path)
        except dl.DesignError as error:
            refusals.append(str(error))
        else:
            assert dump(study.path) == records
    assert all("damaged" in refusal for refusal in refusals)
    assert any("checksum" in refusal for refusal in refusals)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE evaluations SET score = 'high' WHERE number = 2",
        "UPDATE evaluations SET score = 9e999 WHERE number = 2",
        "UPDATE evaluations SET score = NULL WHERE number = 2",
        "UPDATE evaluations SET action = -1 WHERE number = 2",
        "UPDATE evaluations SET batch = 9 WHERE number = 2",
        "UPDATE evaluations SET replaced_by = 99 WHERE number = 30",
        "DELETE FROM evaluations WHERE number = 2",
        "DELETE FROM actions WHERE action = 5",
        "UPDATE actions SET cells_json = '[]'",
        "UPDATE batches SET purpose = 'other'",
        "UPDATE batches SET rest_json = '[[6], [1]]'",
        "UPDATE settings SET noise = 'x'",
        "UPDATE settings SET horizon = 3",
        "DELETE FROM settings",
        "DROP TABLE batches",
    ],
)
def test_impossible_records_are_refused_without_a_checksum(unsealed, statement):
    edit(unsealed, statement)
    with pytest.raises(dl.DesignError, match="damaged"):
        unsealed.status()


def test_a_writer_without_checksums_can_share_the_file_and_the_next_write_seals_it(study, unsealed):
    edit(study, "UPDATE evaluations SET score = 0.123456789 WHERE number = 16")
    assert study.status().scored == 16
    for each in study, unsealed:
        each.tell({each.ask()["id"][0]: 0.987654321})
        whole, score = each.path.read_bytes(), np.array(0.987654321, dtype=">f8").tobytes()
        each.path.write_bytes(whole.replace(score, score[:-1] + b"\0"))
        with pytest.raises(dl.DesignError, match="checksum"):
            each.status()


@contextmanager
def files_limited_to(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@posix
@pytest.mark.parametrize("folder", ["empty", "new/deep"])
def test_an_export_that_does_not_fit_leaves_nothing(study, tmp_path, folder):
    (tmp_path / "empty").mkdir()
    before = set(tmp_path.rglob("*"))
    with pytest.raises(dl.DesignError, match=r"cannot write .*evaluations"), files_limited_to(400):
        study.export(tmp_path / folder)
    assert set(tmp_path.rglob("*")) == before
    assert sum(path.is_file() for path in study.export(tmp_path / folder)) == 8


@posix
@pytest.mark.parametrize("size", [0, 600, 10_000])
def test_a_study_that_does_not_fit_is_absent_or_unchanged(study, tmp_path, size):
    sheet, before = scored(study.ask()), stored_rows(study)
    with pytest.raises(dl.DesignError, match="cannot create"), files_limited_to(size):
        new_study(tmp_path / "new.db")
    assert list(tmp_path.iterdir()) == [study.path]
    with pytest.raises(dl.DesignError, match="cannot use"), files_limited_to(size):
        study.tell(sheet)
    assert stored_rows(study) == before
    assert study.tell(sheet).new == 5
    assert len(new_study(tmp_path / "new.db").ask()) == 10


@posix
@pytest.mark.parametrize("name", [":memory:", "file:a.db?mode=ro", "50%41 é#.db", "a\\b\n.db"])
def test_any_name_is_just_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert finish(new_study(name, horizon=10)).done
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a\0b", "n" * 300, "missing/s.db"])
def test_an_impossible_path_is_refused(tmp_path, name):
    for use in new_study, Study:
        with pytest.raises(dl.DesignError, match=r"cannot create|no study"):
            use(tmp_path / name)


def test_a_path_whose_uri_names_a_server_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server{path}")
    assert len(new_study(tmp_path / "s.db").ask()) == 10


@pytest.mark.parametrize("lock", ["BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "BEGIN"])
def test_a_wait_for_a_lock_can_be_interrupted_and_has_an_end(study, monkeypatch, lock):
    waiting, before = study.ask()["id"][0], stored_rows(study)
    with closing(sqlite3.connect(study.path, isolation_level=None)) as other:
        other.execute(lock)
        other.execute("SELECT * FROM settings")
        with monkeypatch.context() as patch:
            patch.setattr(database.time, "sleep", lambda _: _thread.interrupt_main())
            assert main(["withdraw", str(study.path), waiting]) == 130
        seconds = itertools.count(step=10)
        clock = SimpleNamespace(monotonic=lambda: next(seconds), sleep=lambda _: None)
        monkeypatch.setattr(database, "time", clock)
        with pytest.raises(dl.DesignError, match="locked"):
            study.withdraw(waiting)
    assert stored_rows(study) == before
