"""Bundles, rollouts and their targets in the database."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, select, update

from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import Manifest, decode_manifest
from leafwatch.errors import LeafwatchError
from leafwatch.updates.orders import Parcel, pack
from leafwatch.updates.wire import Stage
from leafwatch_server.fleet.rollout.waves import OPEN, Policy, Rollout, State, Target
from leafwatch_server.fleet.tables import bundles, parcels, rollouts, targets
from leafwatch_server.store.database import AnyRow, upsert

_TARGET = [targets.c[name] for name in Target.__struct_fields__]
_MOST_ID = 2**31 - 1


def add_bundle(db: Connection, bundle: Bundle) -> None:
    if db.scalar(select(bundles.c.id).where(bundles.c.id == bundle.id)):
        return
    packed = pack(bundle)
    db.execute(
        upsert(db, parcels).on_conflict_do_nothing(),
        [{"packed_sha256": p.packed_sha256, "packed": content} for p, content in packed.items()],
    )
    row = {
        "id": bundle.id,
        "name": bundle.manifest.name.replace("\0", ""),
        "manifest": bundle.raw_manifest,
        "parcels": msgspec.to_builtins(list(packed)),
        "file": bundle.to_bytes(),
    }
    db.execute(upsert(db, bundles).on_conflict_do_nothing(), row)


def bundle_names(db: Connection) -> dict[str, str]:
    return {row.id: row.name for row in db.execute(select(bundles.c.id, bundles.c.name))}


def bundle_file(db: Connection, bundle_id: str) -> bytes | None:
    return db.execute(select(bundles.c.file).where(bundles.c.id == bundle_id)).scalar()


def manifest_of(db: Connection, bundle_id: str) -> Manifest:
    found = select(bundles.c.manifest).where(bundles.c.id == bundle_id)
    return decode_manifest(db.execute(found).scalar_one())


def parcels_of(db: Connection, bundle_id: str) -> tuple[Parcel, ...]:
    """Nothing, for a bundle that the collector does not have."""
    listed = db.scalar(select(bundles.c.parcels).where(bundles.c.id == bundle_id))
    return msgspec.convert(listed or [], tuple[Parcel, ...])


def packed(db: Connection, parcel: Parcel) -> bytes:
    found = select(parcels.c.packed).where(parcels.c.packed_sha256 == parcel.packed_sha256)
    return bytes(db.execute(found).scalar_one())


def add_rollout(
    db: Connection, bundle_id: str, policy: Policy, sizes: Mapping[str, int], now: float
) -> Rollout:
    """An unsigned rollout to the nodes in `sizes`, in that order."""
    # From the clock, so that it still rises after the database is restored from a backup.
    serial = max(int(now), (db.scalar(select(func.max(rollouts.c.serial))) or 0) + 1)
    db.execute(
        insert(rollouts).values(
            serial=serial,
            bundle_id=bundle_id,
            created_at=now,
            policy=msgspec.to_builtins(policy),
            state=State.UNSIGNED,
            reason="",
            cleared=not policy.canaries,
        )
    )
    [rollout] = _rollouts(db, rollouts.c.serial == serial)
    rows = [
        msgspec.structs.asdict(Target(node=node, size=size, remaining=size))
        | {"rollout_id": rollout.id, "place": place}
        for place, (node, size) in enumerate(sizes.items())
    ]
    db.execute(insert(targets), rows)
    return rollout


def list_rollouts(db: Connection, state: State | None = None) -> list[Rollout]:
    """The newest first."""
    return _rollouts(db, *([rollouts.c.state == state] if state else []))


def find_rollout(db: Connection, number: int | None, *, lock: bool = False) -> Rollout:
    """By number, or the newest. Whoever changes a rollout or its targets takes its `lock`."""
    wanted = db.scalar(select(func.max(rollouts.c.id))) if number is None else number
    if wanted is None:
        raise LeafwatchError("there has been no rollout yet")
    found = _rollouts(db, rollouts.c.id == wanted, lock=lock) if 0 < wanted <= _MOST_ID else []
    if not found:
        raise LeafwatchError(f"there is no rollout {wanted}")
    return found[0]


def lock_by_serial(db: Connection, serial: int) -> Rollout | None:
    return next(iter(_rollouts(db, rollouts.c.serial == serial, lock=True)), None)


def change_rollout(db: Connection, rollout: Rollout, **values: Any) -> None:
    db.execute(update(rollouts).where(rollouts.c.id == rollout.id).values(values))


def targets_of(db: Connection, rollout: Rollout, *nodes: str) -> list[Target]:
    """Those nodes, or else all, in the order of their turns."""
    wanted = [targets.c.node.in_(nodes)] if nodes else []
    return _targets(db, rollout, *wanted)


def due_targets(db: Connection, rollout: Rollout, now: float) -> list[Target]:
    return _targets(db, rollout, targets.c.due_at <= now)


def due_rollouts(db: Connection, now: float) -> set[int]:
    return set(db.scalars(select(targets.c.rollout_id).where(targets.c.due_at <= now).distinct()))


def stage_counts(db: Connection) -> dict[int, Counter[Stage]]:
    counts: dict[int, Counter[Stage]] = defaultdict(Counter)
    keys = targets.c.rollout_id, targets.c.stage
    for rollout_id, stage, count in db.execute(select(*keys, func.count()).group_by(*keys)):
        counts[rollout_id][Stage(stage)] = count
    return counts


def history(db: Connection, *nodes: str) -> Sequence[AnyRow]:
    """Each rollout that these nodes, or else any, are in: the oldest first."""
    columns = targets.c.node, targets.c.rollout_id, targets.c.stage, rollouts.c.bundle_id
    wanted = [targets.c.node.in_(nodes)] if nodes else []
    return db.execute(select(*columns).join(rollouts).where(*wanted).order_by(rollouts.c.id)).all()


def change_targets(db: Connection, rollout: Rollout, nodes: Collection[str], **values: Any) -> None:
    chosen = targets.c.rollout_id == rollout.id, targets.c.node.in_(nodes)
    if nodes:
        db.execute(update(targets).where(*chosen).values(msgspec.to_builtins(values)))


def wake(db: Connection, rollout: Rollout, now: float) -> None:
    """Ask again each node that has the order; time spent held up does not count as a stall."""
    held = [t.node for t in targets_of(db, rollout) if t.stage in OPEN and t.wave is not None]
    change_targets(db, rollout, held, moved_at=now, due_at=now, asks=0)


def supersede(db: Connection, rollout: Rollout, nodes: Collection[str]) -> None:
    """These nodes have been sent this rollout's order, and so will refuse any earlier one."""
    detail = f"rollout {rollout.id} took its place"
    earlier = targets.c.rollout_id < rollout.id, targets.c.node.in_(nodes)
    _close(db, Stage.SUPERSEDED, detail, *earlier)


def refuse_open(db: Connection, node: str, detail: str) -> None:
    _close(db, Stage.REFUSED, detail, targets.c.node == node)


def add_signatures(
    db: Connection, rollout: Rollout, by_node: Mapping[str, tuple[bytes, bytes]]
) -> None:
    chosen = targets.c.rollout_id == rollout.id, targets.c.node == bindparam("name")
    rows = [
        {"name": node, "install_signature": install, "recall_signature": recall}
        for node, (install, recall) in by_node.items()
    ]
    db.execute(update(targets).where(*chosen), rows)


def signatures(db: Connection, rollout: Rollout, node: str) -> tuple[bytes, bytes]:
    columns = targets.c.install_signature, targets.c.recall_signature
    chosen = targets.c.rollout_id == rollout.id, targets.c.node == node
    install, recall = db.execute(select(*columns).where(*chosen)).one()
    return install, recall


def _close(db: Connection, stage: Stage, detail: str, *where: ColumnElement[bool]) -> None:
    closing = update(targets).where(targets.c.stage.in_(OPEN), *where)
    db.execute(closing.values(stage=stage, detail=detail, due_at=None))


def _rollouts(db: Connection, *where: ColumnElement[bool], lock: bool = False) -> list[Rollout]:
    query = select(rollouts, bundles.c.name).join(bundles).where(*where)
    if lock:
        query = query.with_for_update(of=rollouts)
    rows = db.execute(query.order_by(rollouts.c.id.desc())).all()
    return msgspec.convert(rows, list[Rollout], from_attributes=True)


def _targets(db: Connection, rollout: Rollout, *where: ColumnElement[bool]) -> list[Target]:
    query = select(*_TARGET).where(targets.c.rollout_id == rollout.id, *where)
    rows = db.execute(query.order_by(targets.c.place)).all()
    return msgspec.convert(rows, list[Target], from_attributes=True)
