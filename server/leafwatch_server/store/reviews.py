"""People's answers on regions, kept beside the model's."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select, update

from leafwatch_server.corrections import Review
from leafwatch_server.store import diagnoses, pictures, tables, tallies
from leafwatch_server.store.database import AnyRow, upsert
from leafwatch_server.store.tables import reviews

_d, _r = tables.diagnoses.c, reviews.c


def waiting(db: Connection, limit: int, offset: int = 0) -> list[diagnoses.Stored]:
    """Records whose crop nobody has reviewed, the most doubtful first."""
    unreviewed = select(_d.id).where(_d.certainty.is_not(None), pictures.has_crop())
    ids = db.scalars(unreviewed.order_by(_d.certainty).limit(limit).offset(offset)).all()
    found = diagnoses.load(db, diagnoses.query().where(_d.id.in_(ids)))
    return sorted(found, key=lambda stored: ids.index(stored.id))


def save(
    db: Connection,
    record_id: str,
    region: int,
    review: Review,
    crop: bytes | None,
    reviewer: str,
    now: float,
) -> None:
    """Record an answer, replacing an earlier one, and move the daily sums to match."""
    its = _d.record_id == record_id
    db.execute(select(_d.id).where(its).with_for_update())
    before = diagnoses.find(db, record_id)
    values = {**review._asdict(), "reviewer": reviewer, "at": now} | (
        {"crop": crop} if crop else {}
    )
    adding = upsert(db, reviews).values(record_id=record_id, region=region, **values)
    db.execute(adding.on_conflict_do_update(index_elements=["record_id", "region"], set_=values))
    after = diagnoses.find(db, record_id)
    assert before and after
    if after.dated:
        tallies.add(db, [before.entry(-1), after.entry(1)])
    if region == after.record.pictured:
        db.execute(update(tables.diagnoses).where(its).values(certainty=None))


def with_crops(db: Connection, crop: str | None = None) -> Iterator[AnyRow]:
    """Labelled crops; with `crop`, only from nodes whose model is for that crop."""
    labelled = select(_r.record_id, _r.region, _r.label, _r.crop, _d.tree_id).join_from(
        reviews, tables.diagnoses, _d.record_id == _r.record_id
    )
    labelled = labelled.where(_r.crop.is_not(None), _r.label != "")
    if crop:
        n = tables.nodes.c
        labelled = labelled.where(
            _d.node.in_(select(n.name).where(func.lower(n.crop) == crop.lower()))
        )
    yield from db.execute(labelled.execution_options(yield_per=100))


def count(db: Connection) -> int:
    return db.scalar(select(func.count()).select_from(reviews)) or 0


def labels(db: Connection) -> list[str]:
    """Those that people have used."""
    return list(db.scalars(select(_r.label).where(_r.label != "").distinct().order_by(_r.label)))
