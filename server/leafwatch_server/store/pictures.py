"""Pictures, kept as the chunks that they came in, so that order and collector do not matter."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from leafwatch.messages import PictureChunk, PictureKind
from leafwatch_server.days import DAY
from leafwatch_server.settings import Pictures
from leafwatch_server.store.database import in_bulk
from leafwatch_server.store.tables import diagnoses, picture_chunks

_c = picture_chunks.c


def add(db: Connection, chunks: Sequence[tuple[str, PictureChunk, bytes]], now: float) -> None:
    in_bulk(
        db,
        "INSERT INTO picture_chunks (record_id, node, kind, pieces, piece, received_at, size, "
        "content) VALUES {rows} ON CONFLICT DO NOTHING",
        sorted(
            (chunk.record, node, chunk.kind, chunk.count, chunk.index, now, len(content), content)
            for node, chunk, content in chunks
        ),
    )


def read(db: Connection, node: str, record_id: str, kind: PictureKind) -> bytes | None:
    """The picture, if all of it has come from the node that made the record."""
    its = _c.record_id == record_id, _c.node == node, _c.kind == kind
    whole = select(_c.pieces).where(*its).group_by(_c.pieces).having(func.count() == _c.pieces)
    pieces = select(_c.content).where(*its, _c.pieces == whole.limit(1).scalar_subquery())
    return b"".join(db.scalars(pieces.order_by(_c.piece))) or None


def available(db: Connection, record_ids: Sequence[str]) -> set[tuple[str, str]]:
    """(record id, kind) of each whole picture."""
    whole = (
        select(_c.record_id, _c.kind)
        .where(_c.record_id.in_(record_ids))
        .group_by(_c.record_id, _c.node, _c.kind, _c.pieces)
        .having(func.count() == _c.pieces)
    )
    return {(row.record_id, row.kind) for row in db.execute(whole)}


def has_crop(d: Any = diagnoses.c) -> ColumnElement[bool]:
    """A condition on the columns of `diagnoses`: the last piece of its crop is here."""
    its = _c.record_id == d.record_id, _c.node == d.node, _c.kind == "crop"
    return exists().where(*its, _c.piece == _c.pieces - 1)


def prune(db: Connection, limits: Pictures, now: float) -> None:
    """Delete pictures past the age limit, and then the oldest until the rest fit."""
    newer = select(
        _c.received_at, func.sum(_c.size).over(order_by=_c.received_at.desc())
    ).subquery()
    crowded = db.scalar(select(func.max(newer.c[0])).where(newer.c[1] > limits.keep_mb * 10**6))
    cut = max(now - limits.keep_days * DAY, crowded or 0)
    db.execute(delete(picture_chunks).where(_c.received_at <= cut))
    d = diagnoses.c
    gone = d.certainty.is_not(None), d.received_at <= cut, ~has_crop()
    db.execute(update(diagnoses).where(*gone).values(certainty=None))
