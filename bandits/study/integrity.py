"""Whether a study's file still holds what was written. SQLite itself keeps no checksums."""

import hashlib
import itertools
import json
import sqlite3

_TABLES = ("settings", "actions", "batches", "evaluations")
_TABLES_SINCE_2 = ("options", "changes")


class DamageError(Exception):
    """What is wrong with the file. The transaction turns it into a refusal."""


def tables_of(connection: sqlite3.Connection) -> tuple[str, ...]:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    return _TABLES if version == 1 else _TABLES + _TABLES_SINCE_2


def require_intact(connection: sqlite3.Connection, file_size: int) -> None:
    (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    (n_pages,) = connection.execute("PRAGMA page_count").fetchone()
    # SQLite notices a missing page, but fills up a partial one with zeros.
    if file_size % page_size and file_size < n_pages * page_size:
        raise DamageError(f"it is cut short, at {file_size:,} of {n_pages * page_size:,} bytes")
    (finding,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if finding != "ok":
        raise DamageError(finding.splitlines()[-1])
    if connection.execute("PRAGMA table_info(seal)").fetchall():
        stored = connection.execute("SELECT digest FROM seal").fetchall()
        if stored and stored != [(_digest(connection),)]:
            raise DamageError("its records do not match their checksum")


def seal(connection: sqlite3.Connection) -> None:
    """Store the checksum of the records.

    Triggers remove it at any change made through SQL. So a program that keeps no checksum can
    still write to the file, and only bytes that changed behind SQLite's back contradict it.
    """
    connection.execute("CREATE TABLE IF NOT EXISTS seal (digest TEXT NOT NULL)")
    for table, event in itertools.product(tables_of(connection), ("insert", "update", "delete")):
        connection.execute(
            f"CREATE TRIGGER IF NOT EXISTS {table}_{event} AFTER {event} ON {table} "
            "BEGIN DELETE FROM seal; END"
        )
    connection.execute("DELETE FROM seal")
    connection.execute("INSERT INTO seal VALUES (?)", (_digest(connection),))


def _digest(connection: sqlite3.Connection) -> str:
    queries = (f"SELECT * FROM {table} ORDER BY 1" for table in tables_of(connection))
    rows = [connection.execute(query).fetchall() for query in queries]
    return hashlib.sha256(json.dumps(rows, default=repr).encode()).hexdigest()
