"""Diagnoses: stored once each, and read back with people's corrections."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Select, func, literal_column, select, text

from leafwatch.diagnosis import Status
from leafwatch.messages import Record
from leafwatch_server.corrections import Review, corrected
from leafwatch_server.store import pictures, tallies
from leafwatch_server.store.database import in_bulk
from leafwatch_server.store.tables import block_days, blocks, diagnoses, reviews, trees

_CLOCK_SLACK_SECONDS = 3600
_EARLIEST = 1_577_836_800  # 2020: a Pi that has never had the time starts before this
_PAGE = 2000
_MOST_FOR, _MOST_AGAINST = 300, 2000
_PICTURES_BACK = 5
_FRAMES_SEARCHED = 10_000
_RECORD = msgspec.json.Decoder(Record)
_INSERT = (
    "INSERT INTO diagnoses (record_id, node, tree_id, at, dated, received_at, status, label, "
    "severity, model_id, pictured, certainty, record) VALUES {rows} "
    "ON CONFLICT (record_id) DO NOTHING RETURNING record_id"
)


class Arrival(NamedTuple):
    node: str
    record: Record
    raw: bytes


class Place(NamedTuple):
    """Where a node is, and where it was before it last moved."""

    block_id: int
    tree_id: int
    moved_at: float
    former_block_id: int
    former_tree_id: int


@dataclass(frozen=True)
class Stored:
    id: int
    node: str
    tree_id: int
    tree: str
    block_id: int
    block: str
    at: float
    dated: bool
    """False where the node's clock was wrong: `at` is then the time of arrival."""
    record: Record
    """The model's answer."""
    reviews: Mapping[int, Review]

    @property
    def corrected(self) -> Record:
        return corrected(self.record, self.reviews)

    def entry(self, sign: int) -> tallies.Entry:
        return tallies.Entry(self.block_id, self.tree_id, self.at, self.corrected.diagnosis, sign)


def add(
    db: Connection, arrivals: Sequence[Arrival], places: Mapping[str, Place], now: float
) -> list[tuple[str, float, bool]]:
    """Store those not yet stored. For each, give its node, its time and whether it is a verdict."""
    rows, entries = {}, {}
    for node, record, raw in arrivals:
        at, diagnosis, place = record.taken_at, record.diagnosis, places[node]
        dated = record.clock != "doubtful" and _EARLIEST < at < now + _CLOCK_SLACK_SECONDS
        at = at if dated else now
        block_id, tree_id = place[3:] if at < place.moved_at else place[:2]
        rows[record.id] = (
            record.id,
            node,
            tree_id,
            at,
            dated,
            now,
            diagnosis.status.value,
            diagnosis.label,
            diagnosis.severity_percent,
            record.model_id,
            record.pictured is not None,
            _certainty(record),
            raw,
        )
        entries[record.id] = node, dated, tallies.Entry(block_id, tree_id, at, diagnosis)
    new = [entries[key] for (key,) in in_bulk(db, _INSERT, [rows[key] for key in sorted(rows)])]
    tallies.add(db, [entry for _, dated, entry in new if dated])
    return [(node, e.at, dated and e.diagnosis.status.is_verdict) for node, dated, e in new]


def _certainty(record: Record) -> float | None:
    """The review queue's order: unsure regions, then verdicts, then what was not judged."""
    if record.pictured is None:
        return None
    region = record.diagnosis.regions[record.pictured]
    rank = 0 if region.status is Status.UNSURE else 1 if region.status.is_verdict else 3
    return rank + (region.confidence or 0)


def query() -> Select[*tuple[Any, ...]]:
    """What `load` takes, once narrowed and ordered."""
    d = diagnoses.c
    place = d.tree_id, trees.c.name, trees.c.block_id, blocks.c.name
    return (
        select(d.id, d.node, *place, d.at, d.dated, d.record)
        .join_from(diagnoses, trees, trees.c.id == d.tree_id)
        .join(blocks)
    )


def load(db: Connection, narrowed: Select[*tuple[Any, ...]]) -> list[Stored]:
    said: dict[str, dict[int, Review]] = defaultdict(dict)
    found = []
    for *place, raw in db.execute(narrowed):
        record = _RECORD.decode(raw)
        fields: list[Any] = [*place, record, said[record.id]]
        found.append(Stored(*fields))
    r = reviews.c
    answers = select(r.record_id, r.region, r.label, r.healthy).where(r.record_id.in_(list(said)))
    for row in db.execute(answers):
        said[row.record_id][row.region] = Review(row.label, row.healthy)
    return found


def find(db: Connection, record_id: str) -> Stored | None:
    return next(iter(load(db, query().where(diagnoses.c.record_id == record_id))), None)


def of_tree(db: Connection, tree_id: int, limit: int, offset: int = 0) -> list[Stored]:
    """Newest first."""
    d = diagnoses.c
    newest = query().where(d.tree_id == tree_id).order_by(d.at.desc(), d.id.desc())
    return load(db, newest.limit(limit).offset(offset))


def model_changes(db: Connection, tree_id: int, since: float) -> list[Stored]:
    """The first diagnosis of each model that took over on a tree, among its recent frames."""
    d = diagnoses.c
    recent = select(d.id, d.model_id).where(d.tree_id == tree_id, d.at >= since, d.dated)
    rows = db.execute(recent.order_by(d.at.desc()).limit(_FRAMES_SEARCHED)).all()
    ids = [later[0] for later, earlier in pairwise(rows) if later[1] != earlier[1]]
    return load(db, query().where(d.id.in_(ids[:20])).order_by(d.at))


def latest(db: Connection, tree_ids: Sequence[int], *, pictured: bool = False) -> dict[int, Stored]:
    """Each tree's newest diagnosis, or the newest among its recent ones that has a crop."""
    d = diagnoses.alias().c
    newest = select(d.id, d.at, d.record_id, d.node).where(d.tree_id == trees.c.id)
    if pictured:  # spelt as in the partial index
        newest = newest.where(text("pictured = true"))
    newest = newest.order_by(d.at.desc(), d.id.desc()).limit(_PICTURES_BACK if pictured else 1)
    recent = newest.correlate(trees).subquery().c
    chosen = select(recent.id).where(*([pictures.has_crop(recent)] if pictured else []))
    first = chosen.order_by(recent.at.desc(), recent.id.desc()).limit(1).scalar_subquery()
    ids = db.scalars(select(first).select_from(trees).where(trees.c.id.in_(tree_ids))).all()
    return {found.tree_id: found for found in load(db, query().where(diagnoses.c.id.in_(ids)))}


def illustrated(db: Connection, newest: Mapping[int, Stored]) -> dict[int, Stored]:
    """For each tree's newest diagnosis, the frame whose picture can stand for it.

    Nodes save data by not sending a crop of the same finding again.
    """

    def finding(stored: Stored) -> tuple[Status, str | None]:
        return stored.record.diagnosis.status, stored.record.diagnosis.label

    earlier = latest(db, list(newest), pictured=True)
    return {**newest} | {
        id: one for id, one in earlier.items() if finding(one) == finding(newest[id])
    }


def evidence(db: Connection, block_id: int, label: str, since: float) -> list[Stored]:
    """A block's recent frames for and against a disease, within limits.

    Those are its diseased frames, frames corrected to `label`, and the same trees' healthy ones.
    """
    d = diagnoses.c
    recent = select(d.id, d.tree_id).where(d.at >= since, d.dated)
    # A literal, as the planner must see that the partial index applies.
    diseased = recent.where(
        d.status == literal_column("'diseased'"), d.tree_id.in_(_trees_of(block_id))
    )
    diseased = diseased.order_by((d.label == label).desc(), d.at.desc())
    answered = select(reviews.c.record_id).where(reviews.c.label == label, reviews.c.at >= since)
    # Adding 0 makes the planner start from the few reviews.
    relabelled = recent.where(d.record_id.in_(answered), (d.tree_id + 0).in_(_trees_of(block_id)))
    rows = [*db.execute(diseased.limit(_MOST_FOR)), *db.execute(relabelled.limit(_MOST_FOR))]
    healthy = recent.where(d.tree_id.in_({row.tree_id for row in rows}), d.status == "healthy")
    rows += db.execute(healthy.order_by(d.at.desc()).limit(_MOST_AGAINST))
    return load(db, query().where(d.id.in_({row.id for row in rows})))


def scan(
    db: Connection,
    *,
    block_id: int | None = None,
    tree_id: int | None = None,
    since: float = 0,
    until: float = 2**34,
    after: int = 0,
    page: int = _PAGE,
) -> Iterator[Stored]:
    """In order of arrival, from the id `after`, a page in memory at a time."""
    d = diagnoses.c
    wanted = select(d.id).where(d.at >= since, d.at < until).order_by(d.id).limit(page)
    if block_id is not None:
        # Adding 0 keeps the planner on the primary key; else each page would sort the whole block.
        wanted = wanted.where((d.tree_id + 0).in_(_trees_of(block_id)))
    if tree_id is not None:
        wanted = wanted.where(d.tree_id == tree_id)
    while ids := db.scalars(wanted.where(d.id > after)).all():
        yield from load(db, query().where(d.id.in_(ids)).order_by(d.id))
        after = ids[-1]


def _trees_of(block_id: int) -> Select[*tuple[Any, ...]]:
    return select(trees.c.id).where(trees.c.block_id == block_id)


def count(db: Connection) -> int:
    """Exact, and slow on millions."""
    return db.scalar(select(func.count()).select_from(diagnoses)) or 0


def count_dated(db: Connection) -> int:
    """Those that count in trends, from the daily sums."""
    return db.scalar(select(func.sum(block_days.c.frames))) or 0
