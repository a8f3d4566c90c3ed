"""The spray log."""

from collections.abc import Sequence
from datetime import date

from sqlalchemy import Connection, delete, insert, select

from leafwatch.errors import LeafwatchError
from leafwatch_server.days import day_of
from leafwatch_server.store import orchard
from leafwatch_server.store.database import AnyRow
from leafwatch_server.store.tables import blocks, sprays

MAX_PRODUCT, MAX_NOTE = 200, 2000


def add(
    db: Connection, block_id: int, when: date, product: str, note: str, person: str, now: float
) -> int:
    product, note = product.strip(), note.strip()
    if block_id not in orchard.block_names(db):
        raise LeafwatchError(f"there is no block {block_id}")
    if not 0 < len(product) <= MAX_PRODUCT or len(note) > MAX_NOTE or "\0" in product + note:
        raise LeafwatchError(
            f"name the product in up to {MAX_PRODUCT} characters, with a note of up to {MAX_NOTE}"
        )
    if when.year < 2000 or when.toordinal() > day_of(now) + 1:
        raise LeafwatchError(f"{when} cannot be the day of a spray: log it once it is done")
    row = {"block_id": block_id, "day": when.toordinal(), "product": product, "note": note}
    adding = insert(sprays).values(**row, logged_by=person, logged_at=now).returning(sprays.c.id)
    return int(db.execute(adding).scalar_one())


def remove(db: Connection, spray_id: int) -> None:
    db.execute(delete(sprays).where(sprays.c.id == spray_id))


def listed(
    db: Connection, block_id: int | None = None, limit: int | None = None, offset: int = 0
) -> Sequence[AnyRow]:
    """Newest first."""
    s = sprays.c
    its = [] if block_id is None else [s.block_id == block_id]
    named = select(sprays, blocks.c.name.label("block")).join(blocks).where(*its)
    return db.execute(named.order_by(s.day.desc(), s.id.desc()).limit(limit).offset(offset)).all()
