"""What the database holds of the fleet's members."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from leafwatch_server.days import HOUR
from leafwatch_server.fleet.tables import members
from leafwatch_server.store.database import AnyRow, upsert
from leafwatch_server.store.orchard import node_query
from leafwatch_server.store.tables import blocks, nodes

CLONE_SECONDS = 7 * 24 * HOUR
"""A card that has stayed on one board for this long was moved, not cloned."""


def fleet(
    db: Connection, *names: str, limit: int | None = None, offset: int = 0
) -> Sequence[AnyRow]:
    """These nodes or else all, retired ones too, each with what enrolment knows of it."""
    known = [column for column in members.c if column.name != "name"]
    query = node_query().add_columns(*known).outerjoin(members, members.c.name == nodes.c.name)
    wanted = [nodes.c.name.in_(names)] if names else []
    query = query.where(*wanted).order_by(nodes.c.name)
    return db.execute(query.limit(limit).offset(offset)).all()


def blocks_in_service(db: Connection) -> list[str]:
    watched = node_query().with_only_columns(blocks.c.name).where(~nodes.c.retired)
    return sorted(db.scalars(watched.distinct()))


def hardware_id(db: Connection, node: str) -> str | None:
    return db.execute(select(members.c.hardware_id).where(members.c.name == node)).scalar()


def change_member(db: Connection, node: str, **values: Any) -> None:
    statement = upsert(db, members).values(name=node, **values)
    db.execute(statement.on_conflict_do_update(index_elements=["name"], set_=values))


def revoked_nodes(db: Connection) -> set[str]:
    return set(db.scalars(select(members.c.name).where(members.c.revoked_at.is_not(None))))


def cloned_nodes(db: Connection) -> set[str]:
    """Those whose login has lately been used from more than one board."""
    lately = members.c.board_changed_at > time.time() - CLONE_SECONDS
    return set(db.scalars(select(members.c.name).where(lately, members.c.revoked_at.is_(None))))
