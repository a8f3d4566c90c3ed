"""Records on the card, from before they are sent until 30 days after their receipt."""

import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leafwatch import LeafwatchError, messages
from leafwatch.diagnosis import Status
from leafwatch.messages import MessageError, Record
from leafwatch_device.clock import Moment, repaired
from leafwatch_device.storage import database
from leafwatch_device.storage.database import CardFull
from leafwatch_device.storage.notes import Notes

FILE_NAME = "outbox.sqlite"
KEEP_SECONDS = 30 * 24 * 3600
_PAGE_ROWS = 64
_EVICTED_AT_ONCE = 4

Statement = tuple[str, Sequence[object]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Seen:
    """A file from a watched folder. It is noted in one commit with its record."""

    path: bytes
    stamp: str
    digest: str


@dataclass(frozen=True)
class Entry:
    record: Record
    boot: str
    uptime: float
    receipted: bool


class Outbox:
    def __init__(self, folder: Path, drop_picture: Callable[[], bool] = lambda: False) -> None:
        """`drop_picture` frees room on a full card, and says whether it could."""
        self.path = folder / FILE_NAME
        self._drop_picture = drop_picture
        self._database = self._connect()
        self.notes = Notes()
        """Saved with every commit."""
        for (body,) in self._read("SELECT CAST(body AS BLOB) FROM notes"):
            with suppress(MessageError):
                self.notes = messages.decode(body, Notes)
        self._saved_notes = messages.encode(self.notes)

    def close(self) -> None:
        self.save_notes()
        self._database.close()

    def add(self, record: Record, moment: Moment, seen: Seen | None = None) -> None:
        """Commit a record. A card too full for it loses an older one, which is counted."""
        diseased = record.diagnosis.status is Status.DISEASED
        row = [record.id, moment.boot, moment.uptime, diseased, messages.encode(record)]
        insert = "INSERT OR IGNORE INTO records VALUES (NULL, ?, ?, ?, ?, NULL, ?)", row
        while not self._commit(insert, *([_noting(seen)] if seen else [])):
            if not self._drop_oldest():
                self.notes.dropped_records += seen is None  # a folder's photo can be read again
                raise CardFull("the card is full: diagnoses cannot be stored")

    def waiting(self) -> Iterator[Entry]:
        """The records without a receipt, oldest first, read a few at a time."""
        return self._entries("receipted_at IS NULL AND seq > ? ORDER BY seq", 0)

    def recent(self) -> Iterator[Entry]:
        """The records, with a receipt or without, newest first."""
        return self._entries("seq < ? ORDER BY seq DESC", 2**62)

    def backlog(self) -> int:
        return int(self._read("SELECT count(*) FROM records WHERE receipted_at IS NULL")[0][0])

    def has_backlog(self) -> bool:
        return bool(self._read("SELECT 1 FROM records WHERE receipted_at IS NULL LIMIT 1"))

    def holds(self, record_id: str) -> bool:
        return bool(self._read("SELECT 1 FROM records WHERE id = ?", record_id))

    def receipt(self, ids: Sequence[str], now: float) -> None:
        """The collector has these on its disk."""
        among = f"id IN ({','.join('?' * len(ids))})"
        expired = "SELECT seq FROM records WHERE receipted_at < ? LIMIT 256"
        if not self._commit(
            (f"DELETE FROM records WHERE seq IN ({expired})", [now - KEEP_SECONDS]),
            (f"UPDATE records SET receipted_at = ? WHERE {among}", [now, *ids]),
        ):
            for record_id in ids:
                self._commit(("DELETE FROM records WHERE id = ?", [record_id]))

    def resend(self, since: float) -> int:
        """Withdraw the receipts given since then, and return how many there were."""
        before = self.backlog()
        withdraw = "UPDATE records SET receipted_at = NULL WHERE receipted_at >= ?", [since]
        if not self._commit(withdraw, evict=False):
            raise CardFull("the card is too full to queue the records again")
        return self.backlog() - before

    def date_boot(self, boot: str, booted_at: float) -> None:
        """From now on, that boot's records are read with their true times."""
        self._commit(
            ("DELETE FROM boots WHERE boot NOT IN (SELECT boot FROM records)", []),
            ("INSERT OR REPLACE INTO boots VALUES (?, ?)", [boot, booted_at]),
        )

    def booted_at(self, boot: str) -> float | None:
        rows = self._read("SELECT booted_at FROM boots WHERE boot = ?", boot)
        return rows[0][0] if rows else None

    def seen(self, path: bytes) -> Seen | None:
        rows = self._read("SELECT stamp, digest FROM seen WHERE path = ?", path)
        return Seen(path, *rows[0]) if rows else None

    def note_seen(self, seen: Seen) -> None:
        self._commit(_noting(seen))

    def save_notes(self) -> None:
        self._commit()

    def _connect(self) -> sqlite3.Connection:
        while True:
            try:
                return database.connect(self.path)
            except CardFull:
                if not self._drop_picture():
                    raise

    def _entries(self, condition: str, position: int) -> Iterator[Entry]:
        query = (
            "SELECT seq, CAST(body AS BLOB), boot, uptime, booted_at, receipted_at FROM records "
            f"LEFT JOIN boots USING (boot) WHERE {condition} LIMIT {_PAGE_ROWS}"
        )
        while rows := self._read(query, position):
            position = rows[-1][0]
            for seq, body, boot, uptime, booted_at, receipted_at in rows:
                try:
                    record = messages.decode(body, Record)
                except MessageError as error:
                    log.error("a record was damaged on the card, and is dropped: %s", error)
                    self.notes.dropped_records += receipted_at is None
                    self._commit(("DELETE FROM records WHERE seq = ?", [seq]))
                    continue
                if booted_at is not None:
                    record = repaired(record, booted_at + uptime)
                yield Entry(record, boot, uptime, receipted_at is not None)

    def _read(self, query: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            self._recover(error)
            return self._database.execute(query, values).fetchall()

    def _commit(self, *statements: Statement, evict: bool = True) -> bool:
        """False if there is no room, even without pictures and receipted records."""
        while not self._try(statements):
            if not (self._drop_picture() or (evict and self._evict_receipted())):
                return False
        return True

    def _try(self, statements: Sequence[Statement]) -> bool:
        notes = messages.encode(self.notes)
        try:
            with self._database:
                for statement in statements:
                    self._database.execute(*statement)
                if notes != self._saved_notes:
                    self._database.execute("INSERT OR REPLACE INTO notes VALUES (1, ?)", [notes])
        except sqlite3.Error as error:
            if database.is_full(error):
                return False
            self._recover(error)
            return self._try(statements)
        self._saved_notes = notes
        return True

    def _recover(self, error: sqlite3.Error) -> None:
        if not database.is_damage(error):
            raise LeafwatchError(f"the outbox {self.path} failed: {error}") from error
        self._database.close()
        self._database = database.set_aside(self.path)
        self._saved_notes = b""

    def _evict_receipted(self) -> bool:
        query = "SELECT seq FROM records WHERE receipted_at NOT NULL ORDER BY receipted_at LIMIT ?"
        rows = self._read(query, _EVICTED_AT_ONCE)
        return bool(rows) and self._try([("DELETE FROM records WHERE seq = ?", r) for r in rows])

    def _drop_oldest(self) -> bool:
        """Findings of disease go last. The count is saved in the same commit as the loss."""
        rows = self._read(
            "SELECT seq FROM records ORDER BY diseased, seq LIMIT ?", _EVICTED_AT_ONCE
        )
        self.notes.dropped_records += len(rows)
        if rows and self._try([("DELETE FROM records WHERE seq = ?", row) for row in rows]):
            log.error("the card is full: %d unsent records were dropped", len(rows))
            return True
        self.notes.dropped_records -= len(rows)
        return False


def _noting(seen: Seen) -> Statement:
    return "INSERT OR REPLACE INTO seen VALUES (?, ?, ?)", [seen.path, seen.stamp, seen.digest]
