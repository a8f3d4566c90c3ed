"""The outbox's SQLite file: opening it, and setting a damaged one aside."""

import logging
import os
import secrets
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from leafwatch import LeafwatchError
from leafwatch.files import sync_folder

FORMAT = 1
_JOURNAL_BYTES = 256 * 1024
_RESERVE_BYTES = 2**20
"""Claimed at the start, so that weeks of records still fit when something else fills the card."""
_TABLES = {
    "records": """seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, boot TEXT NOT NULL,
        uptime REAL NOT NULL, diseased INTEGER NOT NULL, receipted_at REAL, body BLOB NOT NULL""",
    "boots": "boot TEXT PRIMARY KEY, booted_at REAL NOT NULL",
    "seen": "path BLOB PRIMARY KEY, stamp TEXT NOT NULL, digest TEXT NOT NULL",
    "notes": "only INTEGER PRIMARY KEY, body BLOB NOT NULL",
}

log = logging.getLogger(__name__)


class CardFull(LeafwatchError):
    """There is no room, and nothing left that may be deleted for it."""


def is_damage(error: sqlite3.Error) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_full(error: sqlite3.Error) -> bool:
    """A quota or a limit on file size shows as a failed write."""
    return getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def connect(path: Path) -> sqlite3.Connection:
    """The database, new or checked. A damaged one is replaced by what can be read of it."""
    try:
        is_emptied = path.exists() and not path.stat().st_size
        if not is_emptied and (database := _checked(path)):
            return database
        return set_aside(path)
    except sqlite3.Error as error:
        if is_full(error) and not path.stat().st_size:
            path.unlink()
        kind = CardFull if is_full(error) else LeafwatchError
        raise kind(f"cannot open the outbox {path}: {error}") from error


def _checked(path: Path) -> sqlite3.Connection | None:
    database = sqlite3.connect(path, timeout=60)
    try:
        # A journal that stays in place lets old records be deleted when the card has no byte free.
        database.execute("PRAGMA journal_mode = PERSIST")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = OFF")
        database.execute("PRAGMA cache_size = -256")
        found = database.execute("PRAGMA user_version").fetchone()[0]
        sound = database.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok"
    except UnicodeDecodeError:  # SQLite's complaint quotes the damaged schema
        sound = False
    except sqlite3.Error as error:
        if not is_damage(error) and _code(error) != sqlite3.SQLITE_ERROR:
            raise
        sound = False
    if not sound:
        database.close()
        return None
    if found > FORMAT:
        raise LeafwatchError(f"{path} was written by a newer Leafwatch: upgrade this one")
    if not found:
        tables = "".join(f"CREATE TABLE IF NOT EXISTS {n} ({c});" for n, c in _TABLES.items())
        database.executescript(
            f"BEGIN; {tables} CREATE INDEX IF NOT EXISTS by_receipt ON records (receipted_at);"
            f"PRAGMA user_version = {FORMAT}; COMMIT"
        )
        with suppress(sqlite3.OperationalError), database:
            database.execute("INSERT INTO notes VALUES (0, zeroblob(?))", [_RESERVE_BYTES])
            database.execute("DELETE FROM notes WHERE only = 0")
    # SQLite leaves its free pages as holes, which a full card could not fill.
    for name, size in ((f"{path}-journal", _JOURNAL_BYTES), (str(path), path.stat().st_size)):
        with suppress(OSError), open(name, "ab") as file:
            os.posix_fallocate(file.fileno(), 0, size)
    return database


def set_aside(path: Path) -> sqlite3.Connection:
    """Keep the damaged file under another name, and start a new one with its readable rows."""
    damaged = path.with_name(f"{path.name}.damaged-{secrets.token_hex(4)}")
    path.rename(damaged)
    Path(f"{path}-journal").unlink(missing_ok=True)
    sync_folder(path.parent)
    database = _checked(path)
    assert database
    with closing(sqlite3.connect(damaged)) as old, suppress(sqlite3.Error), database:
        old.execute("PRAGMA writable_schema = ON")  # or a file cut short is refused whole
        old.execute("SELECT * FROM sqlite_master").fetchall()
        for table in _TABLES:
            _salvage(old, database, table, most_rows=damaged.stat().st_size // 100)
    saved = database.execute("SELECT count(*) FROM records").fetchone()[0]
    log.error("the outbox was damaged: set aside as %s, with %d records saved", damaged, saved)
    return database


def _salvage(old: sqlite3.Connection, new: sqlite3.Connection, table: str, most_rows: int) -> None:
    """Row by row, so that a bad page costs only the rows on it."""
    position = 0
    for _ in range(most_rows):
        try:
            query = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
            if not (found := old.execute(query, [position]).fetchone()):
                return
            position, *row = found
            new.execute(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", row)
        except (sqlite3.Error, UnicodeDecodeError):
            position += 1


def damaged_files(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{path.name}.damaged-*"))
