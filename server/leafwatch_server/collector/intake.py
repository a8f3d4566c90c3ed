"""Commit a batch of messages in one transaction, and only then send the receipts."""

import logging
import time
from collections.abc import Sequence

from sqlalchemy.exc import InterfaceError, OperationalError

from leafwatch import messages, topics
from leafwatch.messages import Receipt
from leafwatch_server.collector.batch import Batch
from leafwatch_server.collector.link import Publish
from leafwatch_server.health import trouble_in
from leafwatch_server.store import commands, diagnoses, orchard, pictures, rejects
from leafwatch_server.store.database import Database

log = logging.getLogger(__name__)

_DIGESTS_PER_RECEIPT = 200


def take(
    database: Database, received: Sequence[tuple[str, bytes]], publish: Publish
) -> list[Batch]:
    """Store and receipt (topic, payload) pairs, and give what was stored."""
    batch = Batch()
    try:
        for topic, payload in received:
            batch.read(topic, payload)
        _store(database, batch)
    except (OperationalError, InterfaceError) as error:
        log.error("The database is not taking writes, so nodes keep their records: %s", error.orig)
        return []
    except Exception as error:
        # Something in a message that no check foresaw must not hold up the others.
        if len(received) > 1:
            halves = received[: len(received) // 2], received[len(received) // 2 :]
            return [stored for half in halves for stored in take(database, half, publish)]
        batch = Batch()
        batch.read(*received[0], refusal=f"it cannot be stored: {getattr(error, 'orig', error)}")
        _store(database, batch)
    now = time.time()
    for node, digests in batch.receipts.items():
        for start in range(0, len(digests), _DIGESTS_PER_RECEIPT):
            receipt = Receipt(stored=digests[start : start + _DIGESTS_PER_RECEIPT], now=now)
            # A lost receipt is cured by the node's resend, so the broker need not vouch for it.
            publish(topics.down(node, topics.RECEIPT), messages.encode(receipt), 0)
    return [batch]


def read_again(database: Database) -> int:
    """Store the kept rejects that this release can read, and give their number."""
    with database.reading() as db:
        kept = rejects.newest(db)
    cured = 0
    for reject in reversed(kept):
        with database.reading() as db:
            payload = rejects.payload(db, reject.id)
        if payload is None or len(payload) < reject.size:
            continue
        batch = Batch()
        batch.read(reject.topic, payload)
        try:
            # Records and pictures only: an old heartbeat says nothing of today.
            if batch.arrivals or batch.chunks:
                _store(database, Batch(batch.arrivals, batch.chunks), reject.received_at)
        except Exception as error:
            log.warning("Reject %d still cannot be stored: %s", reject.id, error)
            continue
        if not batch.rejects:
            with database.writing() as db:
                rejects.remove(db, reject.id)
            cured += 1
    return cured


def _store(database: Database, batch: Batch, received_at: float | None = None) -> None:
    now = received_at or time.time()
    with database.writing() as db:
        places = orchard.places(db, batch.heard | {one.node for one in batch.arrivals})
        frames = diagnoses.add(db, batch.arrivals, places, now)
        orchard.note_heard(db, places, frames, now)
        pictures.add(db, batch.chunks, now)
        for node, (beat, raw) in batch.heartbeats.items():
            orchard.note_heartbeat(db, node, beat, raw, trouble_in(beat), now)
        for node, online in batch.presences.items():
            orchard.note_presence(db, node, online)
            if online:
                commands.wake(db, node, now)
        for node, outcome in batch.outcomes:
            commands.note_outcome(db, node, outcome)
        rejects.add(db, batch.rejects, now)
