"""Connections, transactions, migrations and the leader's lock, on SQLite or PostgreSQL."""

import fcntl
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Row, Table, create_engine, event, func, select, true
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from leafwatch.errors import LeafwatchError

AnyRow = Row[*tuple[Any, ...]]

_MIGRATION_LOCK, _LEADER_LOCK = 0x1EAF0, 0x1EAF1
_ROWS_PER_STATEMENT = 200


class Database:
    def __init__(self, where: Path | str) -> None:
        """Open an SQLite file or a PostgreSQL URL, and migrate it to this release's schema."""
        self.file = where if isinstance(where, Path) else None
        self.engine = _sqlite(where) if isinstance(where, Path) else _postgresql(where)
        try:
            self._migrate()
        except DBAPIError as error:
            raise LeafwatchError(f"cannot use {self.engine.url}: {error.orig}") from error
        except CommandError as error:
            raise LeafwatchError(
                f"{self.engine.url} was written by a later release ({error}): upgrade Leafwatch"
            ) from error

    def reading(self) -> AbstractContextManager[Connection]:
        return self.engine.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which is on disk when the block ends."""
        with self.engine.begin() as db:
            if self.file:
                # Taking the lock first makes a second writer wait, where it would otherwise fail.
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def leadership(self) -> Iterator[Callable[[], bool]]:
        """Give a check that takes or keeps the lock which one collector holds at a time.

        The lock goes with its holder's process or connection. On PostgreSQL a lost connection
        makes the check raise; enter again to compete for the lock afresh.
        """
        if self.file:
            with self.file.with_suffix(".lock").open("w") as file:

                def holds_file() -> bool:
                    try:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except BlockingIOError:
                        return False
                    return True

                yield holds_file
            return
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            db.detach()
            held = False

            def holds_lock() -> bool:
                nonlocal held
                # Once held, a query on the same connection shows that it still is.
                taking = true() if held else func.pg_try_advisory_lock(_LEADER_LOCK)
                held = bool(db.scalar(select(taking)))
                return held

            yield holds_lock

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        with self.writing() as db:
            if not self.file:
                db.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", "leafwatch_server.store:migrations")
            command.upgrade(config, "head")


def _sqlite(file: Path) -> Engine:
    file.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": 30, "isolation_level": None},
        max_overflow=-1,
        pool_use_lifo=True,  # the connection last used has the warm cache
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode = WAL;"
            "PRAGMA synchronous = FULL;"  # a receipt must outlive a power cut
            "PRAGMA foreign_keys = ON;"
            "PRAGMA cache_size = -64000;"
            "PRAGMA temp_store = MEMORY;"
            "PRAGMA wal_autocheckpoint = 10000;"
        )

    return engine


def postgresql_url(address: str) -> URL:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise LeafwatchError("database must be empty, or postgresql://user:password@host/name")
    return url.set(drivername="postgresql+psycopg")


def _postgresql(address: str) -> Engine:
    try:
        return create_engine(
            postgresql_url(address),
            connect_args={"connect_timeout": 10},
            pool_pre_ping=True,
        )
    except ModuleNotFoundError:
        raise LeafwatchError('PostgreSQL needs its driver: pip install ".[postgres]"') from None


def upsert(db: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if db.dialect.name == "sqlite" else postgresql.insert(table)


def in_bulk(db: Connection, sql: str, rows: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """Run `sql` with the rows in place of `{rows}`, and give what it returns.

    For ingest, where SQLAlchemy's work on each value would cost more than the database's.
    Sort the rows by key: two collectors then take their locks in one order, and never deadlock.
    """
    mark = "?" if db.dialect.name == "sqlite" else "%s"
    returned: list[tuple[Any, ...]] = []
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[start : start + _ROWS_PER_STATEMENT]
        marks = ",".join([f"({','.join([mark] * len(some[0]))})"] * len(some))
        values = tuple(chain.from_iterable(some))
        with db.exec_driver_sql(sql.format(rows=marks), values) as result:
            if result.returns_rows:
                returned += result.cursor.fetchall()
    return returned


def greater(table: str, column: str) -> str:
    """SQL for an upsert that keeps the greater of the stored and the new value."""
    old, new = f"{table}.{column}", f"excluded.{column}"
    return f"{column} = CASE WHEN {new} > {old} THEN {new} ELSE {old} END"
