"""Blocks, their trees, and the nodes that watch them. History belongs to the tree."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Select, delete, select, update

from leafwatch.errors import LeafwatchError
from leafwatch.messages import Heartbeat
from leafwatch.topics import check_node_name
from leafwatch_server.store import diagnoses, tables, tallies
from leafwatch_server.store.database import AnyRow, greater, in_bulk, upsert
from leafwatch_server.store.diagnoses import Place
from leafwatch_server.store.tables import blocks, nodes, trees

UNASSIGNED = "Unassigned"
"""The block of nodes that report without having been given a place."""
MAX_NAME = 80

_PLACES = (
    "SELECT n.name, t.block_id, t.id, n.moved_at, f.block_id, f.id FROM nodes n "
    "JOIN trees t ON t.id = n.tree_id LEFT JOIN trees f ON f.id = n.former_tree_id "
    "WHERE n.name IN (VALUES {rows})"
)
_HEARD = (
    "INSERT INTO nodes (name, tree_id, last_seen, frame_at, verdict_at, misses) VALUES {rows} "
    "ON CONFLICT (name) DO UPDATE SET misses = CASE "
    "WHEN excluded.verdict_at >= nodes.frame_at AND excluded.verdict_at > 0 THEN excluded.misses "
    "WHEN excluded.frame_at > nodes.verdict_at THEN nodes.misses + excluded.misses "
    "ELSE nodes.misses END, "
    + ", ".join(greater("nodes", column) for column in ("last_seen", "frame_at", "verdict_at"))
)


def place(db: Connection, node: str, block: str, tree: str) -> int:
    """Enrol a node on a tree or move it there, and give the tree's id.

    What the node sent while it had no place comes along; what it saw on another tree stays there.
    """
    check_node_name(node)
    block_id = _block_id(db, _checked(block, "block"))
    tree_id = _tree_id(db, block_id, _checked(tree, "tree"))
    before = find_node(db, node)
    values: dict[str, Any] = {"tree_id": tree_id, "enrolled": True, "retired": False}
    if before and before.tree_id != tree_id:
        others = select(nodes).where(nodes.c.tree_id == before.tree_id, nodes.c.name != node)
        if before.enrolled or db.execute(others).first():
            values |= {"former_tree_id": before.tree_id, "moved_at": time.time()}
            values |= {"frame_at": 0, "verdict_at": 0, "misses": 0}
        else:
            _move_history(db, before.tree_id, block_id, tree_id)
    statement = upsert(db, nodes).values(name=node, **values)
    db.execute(statement.on_conflict_do_update(index_elements=["name"], set_=values))
    return tree_id


def retire(db: Connection, node: str) -> None:
    """Expect nothing more of a node. Its tree keeps the history."""
    db.execute(update(nodes).where(nodes.c.name == node).values(retired=True))


def rename_block(db: Connection, block_id: int, name: str) -> None:
    name = _checked(name, "block")
    if db.scalar(select(blocks.c.id).where(blocks.c.name == name, blocks.c.id != block_id)):
        raise LeafwatchError(f"there is already a block called {name!r}")
    db.execute(update(blocks).where(blocks.c.id == block_id).values(name=name))


def places(db: Connection, names: Collection[str]) -> dict[str, Place]:
    """Where these nodes are. A stranger gets a tree of its own name, in the unassigned block."""
    found = {row[0]: Place(*row[1:]) for row in in_bulk(db, _PLACES, [(n,) for n in names])}
    if strangers := sorted(set(names) - set(found)):
        block_id = _block_id(db, UNASSIGNED)
        planted = in_bulk(
            db,
            "INSERT INTO trees (block_id, name) VALUES {rows} ON CONFLICT (block_id, name) "
            "DO UPDATE SET name = excluded.name RETURNING name, id",
            [(block_id, name) for name in strangers],
        )
        found |= {name: Place(block_id, id, 0, block_id, id) for name, id in planted}
    return found


def note_heard(
    db: Connection,
    heard: dict[str, Place],
    frames: Iterable[tuple[str, float, bool]],
    now: float,
) -> None:
    """Record that nodes are alive, and their new frames as (node, time, is a verdict)."""
    rows: dict[str, list[Any]] = {
        name: [name, heard[name].tree_id, now, 0, 0, 0] for name in sorted(heard)
    }
    for node, at, is_verdict in sorted(frames):
        row = rows[node]
        row[3:] = (at, at, 0) if is_verdict else (at, row[4], row[5] + 1)
    in_bulk(db, _HEARD, list(map(tuple, rows.values())))


def note_heartbeat(
    db: Connection, node: str, beat: Heartbeat, raw: bytes, trouble: Sequence[str], now: float
) -> None:
    db.execute(
        update(nodes).where(nodes.c.name == node),
        {
            "heartbeat": raw,
            "heartbeat_at": now,
            "heartbeat_seconds": beat.next_heartbeat_seconds,
            "battery": beat.battery_percent,
            "software": beat.software,
            "model": beat.model,
            "model_id": beat.model_id,
            "crop": beat.crop,
            "trouble": "\n".join(trouble) or None,
        },
    )


def note_presence(db: Connection, node: str, online: bool) -> None:
    db.execute(update(nodes).where(nodes.c.name == node), {"online": online})


def node_query() -> Select[*tuple[Any, ...]]:
    """Nodes with the names of their `tree` and `block`."""
    named = trees.c.name.label("tree"), trees.c.block_id, blocks.c.name.label("block")
    return select(nodes, *named).join_from(nodes, trees, trees.c.id == nodes.c.tree_id).join(blocks)


def find_node(db: Connection, name: str) -> AnyRow | None:
    return db.execute(node_query().where(nodes.c.name == name)).first()


def list_nodes(
    db: Connection, block_id: int | None = None, limit: int | None = None, offset: int = 0
) -> Sequence[AnyRow]:
    """Those in service, by name."""
    wanted = [] if block_id is None else [trees.c.block_id == block_id]
    listed = node_query().where(~nodes.c.retired, *wanted).order_by(nodes.c.name)
    return db.execute(listed.limit(limit).offset(offset)).all()


def nodes_on(db: Connection, tree_ids: Sequence[int]) -> Sequence[AnyRow]:
    """Those in service on these trees, the last heard last."""
    on_trees = node_query().where(nodes.c.tree_id.in_(tree_ids), ~nodes.c.retired)
    return db.execute(on_trees.order_by(nodes.c.last_seen)).all()


def find_tree(db: Connection, tree_id: int) -> AnyRow | None:
    named = select(trees, blocks.c.name.label("block")).join(blocks)
    return db.execute(named.where(trees.c.id == tree_id)).first()


def block_names(db: Connection) -> dict[int, str]:
    return {row.id: row.name for row in db.execute(select(blocks).order_by(blocks.c.name))}


def _checked(name: str, what: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME or "\0" in name:
        raise LeafwatchError(f"a {what}'s name needs 1 to {MAX_NAME} characters of text")
    return name


def _block_id(db: Connection, name: str) -> int:
    """`north` and `North` are one block."""
    for block_id, known in block_names(db).items():
        if known.casefold() == name.casefold():
            return block_id
    db.execute(upsert(db, blocks).values(name=name).on_conflict_do_nothing())
    return int(db.execute(select(blocks.c.id).where(blocks.c.name == name)).scalar_one())


def _tree_id(db: Connection, block_id: int, name: str) -> int:
    db.execute(upsert(db, trees).on_conflict_do_nothing(), {"block_id": block_id, "name": name})
    found = select(trees.c.id).where(trees.c.block_id == block_id, trees.c.name == name)
    return int(db.execute(found).scalar_one())


def _move_history(db: Connection, old_tree_id: int, block_id: int, tree_id: int) -> None:
    tallies.add(
        db,
        (
            entry
            for stored in diagnoses.scan(db, tree_id=old_tree_id)
            if stored.dated
            for entry in (
                stored.entry(-1),
                replace(stored, block_id=block_id, tree_id=tree_id).entry(1),
            )
        ),
    )
    of_old_tree = tables.diagnoses.c.tree_id == old_tree_id
    db.execute(update(tables.diagnoses).where(of_old_tree).values(tree_id=tree_id))
    db.execute(delete(tables.tree_days).where(tables.tree_days.c.tree_id == old_tree_id))
