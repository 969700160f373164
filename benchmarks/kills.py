"""Kill each command that writes to a study, at random moments, and look at what is left.

    python -m benchmarks.kills [--kills N]

A command is killed before a random SQL statement, or at a random time after its last has begun,
which is while the file is being written. Half of them also have a version-1 file to migrate.
"""

import argparse
import collections
import contextlib
import io
import itertools
import multiprocessing
import os
import shutil
import signal
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np

import bandits
import designlab as dl
from bandits.cli import main as command

FIXTURES = Path(__file__).parent.parent / "tests" / "bandits"
PEOPLE = "name,skill,team\nGus,6,blue\nHal,2.5,red\nIda,1,red\n"
COMMANDS = ["init", "ask", "tell", "withdraw", "defer", "amend", "retire", "add", "extend"]


def dump(path):
    """Opens it as a study first, which checks it and rolls back what was left half done."""
    bandits.Study(path)
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return [*connection.execute("PRAGMA user_version"), *connection.iterdump()]


def prepare(name, version, folder):
    """The arguments, after `study.db` has been put in the folder."""
    path, table = folder / "study.db", folder / "table.csv"
    table.write_text(PEOPLE)
    if name == "init":
        options = "--group team --model skill --horizon 9 --seed 1"
        return [name, str(path), str(table), *options.split()]
    shutil.copy(FIXTURES / f"study-v{version}.db", path)
    ids = bandits.Study(path).ask()["id"].tolist()
    if name == "ask":
        with contextlib.closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("UPDATE evaluations SET score = 3 WHERE score IS replaced_by")
    if name == "tell":
        table.write_text("id,score\n" + "".join(f"{each},3.5\n" for each in ids))
    rest = {
        "ask": ["--out", str(folder / "sheet.csv")],
        "withdraw": ids[:3],
        "defer": [],
        "amend": [f"{ids[0].partition('-')[0]}-{number}=2.25" for number in (2, 3)],
        "retire": ["0", "Cy"],
        "extend": ["500"],
    }
    return [name, str(path), *rest.get(name, [str(table)])]


def run(arguments, on_statement=None):
    connect = sqlite3.connect

    def traced(*given, **options):
        connection = connect(*given, **options)
        connection.set_trace_callback(on_statement)
        return connection

    sqlite3.connect = traced
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return command(arguments)
    finally:
        sqlite3.connect = connect


def doomed(arguments, fatal, is_timed, pipe):
    positions = itertools.count()

    def on_statement(_):
        if next(positions) == fatal:
            pipe.send("now") if is_timed else os.kill(os.getpid(), signal.SIGKILL)

    if not run(arguments, on_statement):
        pipe.send("acknowledged")
    time.sleep(60)


def outcomes(name, version, n_kills, random):
    """For each kill: "absent" or "whole". Anything else is an AssertionError."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, statements = Path(temporary), []
        path, arguments = folder / "study.db", prepare(name, version, folder)
        start, before = (None, None) if name == "init" else (path.read_bytes(), dump(path))
        assert not run(arguments, statements.append)
        after = dump(path)
        assert after != before
        commit = statements.index("COMMIT", statements.index("BEGIN IMMEDIATE"))
        for _ in range(n_kills):
            for old in [*folder.glob("study.db*"), *folder.glob("sheet.csv")]:
                old.unlink()
            if start:
                path.write_bytes(start)
            is_timed = random.random() < 0.5
            fatal = commit if is_timed else int(random.integers(len(statements)))
            receiver, sender = multiprocessing.Pipe(duplex=False)
            job = {"target": doomed, "args": (arguments, fatal, is_timed, sender)}
            (process := multiprocessing.get_context("fork").Process(**job)).start()
            if is_timed:
                receiver.recv()
                time.sleep(10 ** random.uniform(-5, -1.5))
                process.kill()
            process.join()
            assert process.exitcode == -signal.SIGKILL
            was_cut = path.with_name("study.db-journal").exists()
            try:
                left = dump(path)
            except dl.DesignError:
                left = None
                path.unlink()
            assert left == after or (left == before and not receiver.poll()), (name, fatal)
            yield ("whole" if left == after else "absent") + ", with a journal" * was_cut
            # Repeating it is safe, and gives the unbroken result.
            assert (name == "init" and left) or not run(arguments)
            assert dump(path) == after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    each = -(-parser.parse_args().kills // (2 * len(COMMANDS)))
    random = np.random.default_rng(0)
    for name, version in itertools.product(COMMANDS, (1, 2)):
        counts = collections.Counter(outcomes(name, version, each, random))
        print(f"{name}, version {version}: {dict(sorted(counts.items()))}", flush=True)
    print(f"{2 * len(COMMANDS) * each:,} kills, and nothing acknowledged was lost")


if __name__ == "__main__":
    main()
