"""The study's file: created once, recognised by its header, and changed only in transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

import designlab as dl

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"BNDT")
_LOCK_WAIT_SECONDS = 60


@contextmanager
def create(path: Path) -> Iterator[sqlite3.Connection]:
    """A new file with empty tables. It becomes a study only if the block completes."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise dl.DesignError(f"{path} already exists, and is never overwritten") from None
    except OSError as error:
        raise dl.DesignError(f"cannot create {path}: {error.strerror}") from None
    schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    try:
        with _connect(path) as connection:
            connection.executescript(
                f"BEGIN IMMEDIATE; PRAGMA application_id = {_APPLICATION_ID}; "
                f"PRAGMA user_version = {FORMAT_VERSION}; {schema}"
            )
            yield connection
            connection.execute("COMMIT")
    except BaseException:
        path.unlink(missing_ok=True)
        raise


@contextmanager
def transaction(path: Path, *, write: bool) -> Iterator[sqlite3.Connection]:
    """One consistent view. Writers take turns, and all of a block is saved or none of it."""
    if not path.is_file():
        raise dl.DesignError(f"there is no study at {path}")
    with _connect(path) as connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID or version < 1:
            empty = "; it is empty, as after an interrupted init" if not path.stat().st_size else ""
            raise dl.DesignError(f"{path} is not a study{empty}")
        if version > FORMAT_VERSION:
            raise dl.DesignError(
                f"{path} has the newer format version {version}, and this release reads up to "
                f"version {FORMAT_VERSION}: upgrade designlab"
            )
        yield connection
        connection.execute("COMMIT")


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    address = f"{path.resolve().as_uri()}?mode=rw"
    try:
        with closing(
            sqlite3.connect(address, uri=True, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
        ) as connection:
            # The rollback journal keeps a study in one file; EXTRA also syncs its removal.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA foreign_keys = ON")
            yield connection
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise dl.DesignError(f"{path} is not a study") from None
        raise dl.DesignError(f"cannot use the study {path}: {error}") from None
