"""Alerts, what people did about them, and the notices still to be delivered."""

from collections.abc import Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, delete, func, insert, select, update

from leafwatch.errors import LeafwatchError
from leafwatch_server import health
from leafwatch_server.days import DAY
from leafwatch_server.store import orchard
from leafwatch_server.store.database import AnyRow, upsert
from leafwatch_server.store.tables import alerts, block_days, blocks, deliveries, nodes, sprays

Kind = Literal["disease", "silent", "battery"]

CONFIRMATION_SECONDS = 3 * DAY

_a, _d = alerts.c, deliveries.c
_OPEN = _a.closed_at.is_(None)


def open_one(
    db: Connection, kind: Kind, block_id: int, subject: str, summary: str, now: float
) -> int | None:
    """Give the new alert's id, or None where this episode already has its alert."""
    row = {"kind": kind, "block_id": block_id, "subject": subject, "summary": summary}
    adding = upsert(db, alerts).on_conflict_do_nothing().returning(_a.id)
    return db.scalars(adding, {**row, "opened_at": now}).first()


def close(db: Connection, alert_id: int, now: float) -> None:
    db.execute(update(alerts).where(_a.id == alert_id, _OPEN).values(closed_at=now))


def acknowledge(db: Connection, alert_id: int, person: str) -> None:
    _change(db, alert_id, acknowledged_by=person)


def confirm(db: Connection, alert_id: int, person: str, now: float) -> None:
    """A person has seen the disease for themselves, which puts it on the sprayer's topic."""
    values = {"acknowledged_by": person, "confirmed_by": person, "confirmed_at": now}
    _change(db, alert_id, _a.kind == "disease", **values)


def withdraw(db: Connection, alert_id: int) -> None:
    _change(db, alert_id, confirmed_by=None, confirmed_at=None)


def snooze(db: Connection, alert_id: int, until: float) -> None:
    _change(db, alert_id, snoozed_until=until)
    db.execute(delete(deliveries).where(_d.alert_id == alert_id))


def wake(db: Connection, now: float) -> Sequence[int]:
    """End the snoozes that have expired, and give their alerts' ids."""
    expired = update(alerts).where(_OPEN, _a.snoozed_until <= now)
    return db.scalars(
        expired.values(snoozed_until=None, acknowledged_by=None).returning(_a.id)
    ).all()


def _change(db: Connection, alert_id: int, *also: ColumnElement[bool], **values: Any) -> None:
    if not db.execute(
        update(alerts).where(_a.id == alert_id, _OPEN, *also).values(values)
    ).rowcount:
        raise LeafwatchError(f"there is no open alert {alert_id} to which that applies")


def _named() -> Select[*tuple[Any, ...]]:
    return select(alerts, blocks.c.name.label("block")).join_from(
        alerts, blocks, blocks.c.id == _a.block_id
    )


def _awake(now: float) -> ColumnElement[bool]:
    return func.coalesce(_a.snoozed_until, 0) <= now


def ongoing(
    db: Connection, now: float, limit: int | None = None, offset: int = 0
) -> Sequence[AnyRow]:
    """Those that want attention first, and diseases before nodes."""
    order = ~_awake(now), _a.acknowledged_by.is_not(None), _a.kind != "disease", _a.id.desc()
    return db.execute(_named().where(_OPEN).order_by(*order).limit(limit).offset(offset)).all()


def count_unattended(db: Connection, now: float) -> int:
    waiting = _OPEN, _awake(now), _a.acknowledged_by.is_(None)
    return db.scalar(select(func.count()).where(*waiting)) or 0


def count_open(db: Connection) -> dict[str, int]:
    counting = select(_a.kind, func.count()).where(_OPEN).group_by(_a.kind)
    return {row[0]: row[1] for row in db.execute(counting)}


def ended(db: Connection, limit: int) -> Sequence[AnyRow]:
    return db.execute(_named().where(~_OPEN).order_by(_a.id.desc()).limit(limit)).all()


def episodes(db: Connection, block_id: int) -> Sequence[AnyRow]:
    """A block's disease alerts, open or ended, the earliest first."""
    its = _named().where(_a.block_id == block_id, _a.kind == "disease")
    return db.execute(its.order_by(_a.id)).all()


def for_sprayer(db: Connection, now: float) -> Sequence[AnyRow]:
    """Open and recently confirmed, with no spray logged for the block since."""
    s = sprays.c
    sprayed = select(sprays).where(s.block_id == _a.block_id, s.logged_at > _a.confirmed_at)
    wanted = _OPEN, _a.confirmed_at > now - CONFIRMATION_SECONDS, ~sprayed.exists()
    return db.execute(select(alerts).where(*wanted).order_by(_a.id)).all()


def days_judged(db: Connection, block_id: int, first: int, last: int) -> int:
    b = block_days.c
    judged = b.block_id == block_id, b.day.between(first, last), b.judged > 0
    return db.scalar(select(func.count()).where(*judged)) or 0


def ailing_nodes(db: Connection, now: float, battery_percent: float) -> Sequence[AnyRow]:
    """Nodes in service that were once heard, and are now silent or below this battery level."""
    ailing = ~health.is_heard(nodes.c, now) | (nodes.c.battery < battery_percent)
    wanted = ~nodes.c.retired, nodes.c.last_seen > 0, ailing
    return db.execute(orchard.node_query().where(*wanted)).all()


def queue_notices(db: Connection, alert_id: int, targets: Sequence[str], now: float) -> None:
    db.execute(delete(deliveries).where(_d.alert_id == alert_id))
    for target in targets:
        db.execute(insert(deliveries), {"alert_id": alert_id, "target": target, "due_at": now})


def notices_due(db: Connection, target: str, now: float) -> Sequence[AnyRow]:
    due = _named().add_columns(_d.failures).join(deliveries)
    due = due.where(_d.target == target, _d.due_at <= now)
    return db.execute(due.order_by(_a.kind != "disease", _a.id)).all()


def note_delivered(db: Connection, target: str, alert_ids: Sequence[int]) -> None:
    db.execute(delete(deliveries).where(_d.target == target, _d.alert_id.in_(alert_ids)))


def note_failed(db: Connection, target: str, alert_ids: Sequence[int], retry_at: float) -> None:
    its = update(deliveries).where(_d.target == target, _d.alert_id.in_(alert_ids))
    db.execute(its.values(due_at=retry_at, failures=_d.failures + 1))


def redirect_notices(db: Connection, targets: Sequence[str], now: float) -> None:
    """Give today's targets what was waiting for a URL that has since been corrected or removed."""
    stray = delete(deliveries).where(_d.target.not_in(targets)).returning(_d.alert_id)
    for alert_id in set(db.scalars(stray)):
        queue_notices(db, alert_id, targets, now)


def count_failing(db: Connection) -> int:
    return db.scalar(select(func.count()).where(_d.failures > 0)) or 0
