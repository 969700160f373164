"""The study's file: created once, recognised by its header, and changed only in transactions."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import designlab as dl
from bandits.study.integrity import DamageError, require_intact, seal

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"BNDT")
_LOCK_WAIT_SECONDS = 60
_LOCK_POLL_SECONDS = 0.005
# The statements are fixed, so one that SQLite finds wrong has met a broken table.
_SIGNS_OF_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


@contextmanager
def create(path: Path) -> Iterator[sqlite3.Connection]:
    """A new file with empty tables. It becomes a study only if the block completes."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise dl.DesignError(f"{path} already exists, and is never overwritten") from None
    except (OSError, ValueError) as error:
        raise dl.DesignError(f"cannot create {path}: {getattr(error, 'strerror', error)}") from None
    try:
        with _connect(path, "create") as connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            _upgrade(connection, 0)
            yield connection
            seal(connection)
            connection.execute("COMMIT")
    except BaseException:
        for leftover in path, f"{path}-journal":
            with suppress(OSError):
                os.unlink(leftover)
        raise


@contextmanager
def transaction(path: Path, *, write: bool) -> Iterator[sqlite3.Connection]:
    """One consistent view. Writers take turns, and all of a block is saved or none of it.

    An older format is upgraded within the first transaction that changes a record.
    """
    if not os.path.isfile(path):
        raise dl.DesignError(f"there is no study at {path}")
    with _connect(path, "use") as connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        size = path.stat().st_size
        if application != _APPLICATION_ID or version < 1:
            empty = "" if size else ": it is empty, as after an interrupted init"
            raise dl.DesignError(f"{path} is not a study, or is damaged{empty}")
        if version > FORMAT_VERSION:
            raise dl.DesignError(
                f"{path} is damaged, or has the newer format version {version}, and this release "
                f"reads up to version {FORMAT_VERSION}: upgrade designlab"
            )
        require_intact(connection, size)
        if write:
            _upgrade(connection, version)
        yield connection
        if connection.total_changes:
            seal(connection)
        connection.execute("COMMIT" if connection.total_changes else "ROLLBACK")


def _upgrade(connection: sqlite3.Connection, version: int) -> None:
    for newer in range(version + 1, FORMAT_VERSION + 1):
        script = files(__package__).joinpath(f"schema-{newer}.sql").read_text(encoding="utf-8")
        # One statement at a time, since executescript would commit first.
        for statement in script.split(";\n"):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {newer}")


class _PatientConnection(sqlite3.Connection):
    """Waits for a lock in Python, because SQLite's own wait is deaf to Ctrl-C."""

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(_LOCK_POLL_SECONDS)


def _code(error: Exception) -> int:
    """SQLite's primary result code. Text that cannot be decoded has none, and is damage."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF


@contextmanager
def _connect(path: Path, verb: str) -> Iterator[sqlite3.Connection]:
    try:
        # A plain path, since SQLite refuses the URI of a file on a Windows share.
        with closing(
            sqlite3.connect(
                path.absolute(), timeout=0, isolation_level=None, factory=_PatientConnection
            )
        ) as connection:
            # The rollback journal keeps a study in one file; EXTRA also syncs its removal.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA foreign_keys = ON")
            yield connection
    except (sqlite3.DatabaseError, DamageError, UnicodeDecodeError) as error:
        if _code(error) == sqlite3.SQLITE_NOTADB:
            raise dl.DesignError(f"{path} is not a study, or is damaged") from None
        if _code(error) in _SIGNS_OF_DAMAGE:
            raise dl.DesignError(
                f"{path} is damaged ({error}). Nothing was changed; restore it from a copy"
            ) from None
        raise dl.DesignError(f"cannot {verb} the study {path}: {error}") from None
