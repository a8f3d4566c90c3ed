"""Messages that could not be read: counted, and kept raw within a bound."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select

from leafwatch.messages import digest
from leafwatch.text import printable
from leafwatch_server.store.database import AnyRow, in_bulk, upsert
from leafwatch_server.store.tables import counters, rejects

MAX_KEPT = 10_000
MAX_KEPT_BYTES = 64 * 2**20
MAX_PAYLOAD_BYTES = 2**20
_c = rejects.c


class Reject(NamedTuple):
    topic: str
    payload: bytes
    reason: str


def add(db: Connection, found: Sequence[Reject], now: float) -> None:
    """A repeat is neither kept nor counted again."""
    new = in_bulk(
        db,
        "INSERT INTO rejects (digest, topic, received_at, reason, size, payload) VALUES {rows} "
        "ON CONFLICT (digest) DO NOTHING RETURNING id",
        sorted(
            (
                digest(topic, payload),
                topic[:500],
                now,
                printable(reason[:500]),
                len(payload),
                payload[:MAX_PAYLOAD_BYTES],
            )
            for topic, payload, reason in found
        ),
    )
    if not new:
        return
    counting = upsert(db, counters).values(name="rejects", value=len(new))
    more = {"value": counters.c.value + len(new)}
    db.execute(counting.on_conflict_do_update(index_elements=["name"], set_=more))
    newer = select(
        _c.id,
        func.count().over(order_by=_c.id.desc()),
        func.sum(func.length(_c.payload)).over(order_by=_c.id.desc()),
    ).subquery()
    excess = select(newer.c.id).where((newer.c[1] > MAX_KEPT) | (newer.c[2] > MAX_KEPT_BYTES))
    db.execute(delete(rejects).where(_c.id.in_(excess)))


def count(db: Connection) -> int:
    """All that ever came, kept or not."""
    return db.scalar(select(counters.c.value).where(counters.c.name == "rejects")) or 0


def newest(db: Connection, limit: int = MAX_KEPT) -> Sequence[AnyRow]:
    """Without their payloads."""
    listed = select(_c.id, _c.topic, _c.received_at, _c.reason, _c.size)
    return db.execute(listed.order_by(_c.id.desc()).limit(limit)).all()


def payload(db: Connection, reject_id: int) -> bytes | None:
    return db.scalars(select(_c.payload).where(_c.id == reject_id)).first()


def remove(db: Connection, reject_id: int) -> None:
    db.execute(delete(rejects).where(_c.id == reject_id))
