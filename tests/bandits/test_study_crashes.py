import itertools
import multiprocessing
import os
import signal
import sqlite3
import sys
import time

import numpy as np
import pytest

import designlab as dl
from bandits import Study
from benchmarks import kills as killing
from tests.bandits.studies import finish, new_study, scored, stored_rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks and kills processes")


def fork(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    return process


def work(path, acknowledgements, fatal_statement):
    """Ask and tell in halves, reporting each call that returned."""
    statements, connect = itertools.count(), sqlite3.connect

    def die_on_time(_):
        if next(statements) == fatal_statement:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect_doomed(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(die_on_time)
        return connection

    sqlite3.connect = connect_doomed
    study = Study(path)
    while len(sheet := study.ask()):
        acknowledgements.send(("asked", sheet["id"].tolist()))
        part = scored(sheet)[:5]
        study.tell(part)
        acknowledgements.send(("told", part["id"].tolist()))


@pytest.mark.parametrize("killer", ["statement", "clock"])
def test_a_killed_study_loses_nothing_and_ends_like_an_unbroken_one(tmp_path, killer):
    unbroken, broken = (new_study(tmp_path / name, horizon=400) for name in ("a.db", "b.db"))
    finish(unbroken)
    random, kills = np.random.default_rng(0), 0
    for _ in range(25):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        fatal = int(random.integers(90)) if killer == "statement" else None
        process = fork(work, broken.path, sender, fatal)
        if killer == "clock":
            receiver.poll(10)
            time.sleep(random.uniform(0, 0.015))
            process.kill()
        process.join()
        kills += process.exitcode == -signal.SIGKILL
        rows = stored_rows(Study(broken.path))
        told = {number for number, _, _, score, _ in rows if score is not None}
        assert len(rows) % 10 == len(told) % 5 == 0  # every call is whole, or absent
        while receiver.poll():
            call, ids = receiver.recv()
            numbers = {int(name.split("-")[1]) for name in ids}
            assert numbers <= (told if call == "told" else {row[0] for row in rows})
    assert kills >= 10
    finish(broken)
    assert stored_rows(broken) == stored_rows(unbroken)


@pytest.mark.parametrize("command", killing.COMMANDS)
def test_a_killed_command_is_whole_or_absent_also_while_migrating(command):
    assert len(list(killing.outcomes(command, 1, 3, np.random.default_rng(len(command))))) == 3


def tell_each(path, sheet, barrier):
    barrier.wait()
    try:
        for position in range(0, len(sheet), 2):
            Study(path).tell(sheet[position : position + 2])
    except dl.DesignError as error:
        sys.exit(3 if "conflicts" in str(error) else 1)


def at_once(study, *sheets):
    barrier = multiprocessing.get_context("fork").Barrier(len(sheets))
    processes = [fork(tell_each, study.path, sheet, barrier) for sheet in sheets]
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_two_processes_tell_at_once(tmp_path):
    study = new_study(tmp_path / "s.db", batch_size=60)
    sheet = scored(study.ask())
    assert at_once(study, sheet[:40], sheet[20:][::-1]) == [0, 0]
    assert [row[3] for row in stored_rows(study)] == sheet["score"].tolist()


def test_of_two_conflicting_tells_exactly_one_wins(tmp_path):
    study = new_study(tmp_path / "s.db")
    sheet = study.ask()[:2]
    codes = at_once(study, sheet.assign(score=0.0), sheet.assign(score=1.0))
    assert sorted(codes) == [0, 3]
    assert [row[3] for row in stored_rows(study)[:2]] == [codes.index(0)] * 2
