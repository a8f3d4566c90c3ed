"""The collector's side of a rollout: send orders and chunks, and take in what nodes report.

All state is in the database, so a restart, or another collector, carries on where this left off.
"""

import logging
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from leafwatch import topics
from leafwatch.messages import Heartbeat, MessageError, decode, encode
from leafwatch.updates import wire
from leafwatch.updates.orders import Parcel
from leafwatch.updates.wire import Ask, Offer, Progress, Stage, Want
from leafwatch_server.fleet import queries
from leafwatch_server.fleet.rollout import records, waves
from leafwatch_server.fleet.rollout.plan import misfit
from leafwatch_server.fleet.rollout.waves import FAILURES, OPEN, UNDER_WAY, Rollout, State, Target
from leafwatch_server.fleet.signing import Request
from leafwatch_server.store.database import Database

_LONGEST_WAIT_SECONDS = 6 * 3600
_AWAITED = (*UNDER_WAY, Stage.OFFLINE, Stage.RECALLING)
_REPORTED = (Stage.WAITING, Stage.DOWNLOADING, Stage.TESTING, Stage.READY, Stage.ACTIVE, *FAILURES)

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, database: Database, publish: Callable[[str, bytes], object]) -> None:
        """`publish` takes a topic and a payload, and sends at QoS 0."""
        self._database = database
        self._publish = publish
        self._packed = lru_cache(maxsize=8)(self._read_packed)

    def receive(self, node: str, kind: str, payload: bytes) -> None:
        """A message from below `up/update/`."""
        try:
            if kind == wire.WANT:
                self._serve(node, decode(payload, Want))
            elif kind == wire.PROGRESS:
                self._note(node, decode(payload, Progress))
        except MessageError as error:
            log.warning("%s sent a bad %s: %r", node, kind, str(error))

    def heard(self, node: str, heartbeat: Heartbeat | None) -> None:
        """The node is online: notice another board or another model, and let it catch up."""
        with self._database.reading() as db:
            history = records.history(db, node)
            board = queries.hardware_id(db, node)
        now = time.time()
        if heartbeat and heartbeat.hardware_id not in ("", board):
            with self._database.writing() as db:
                changed = {"board_changed_at": now} if board else {}
                queries.change_member(db, node, hardware_id=heartbeat.hardware_id, **changed)
        pending = [row for row in history if row.stage in _AWAITED]
        # A model other than the one last installed means an unreported return, or a new card.
        active = [row for row in history if row.stage == Stage.ACTIVE][-1:]
        pending += [row for row in active if heartbeat and row.bundle_id != heartbeat.model_id]
        for row in pending:
            with self._database.writing() as db:
                rollout = records.find_rollout(db, row.rollout_id, lock=True)
                [target] = records.targets_of(db, rollout, node)
                back = {"stage": Stage.QUEUED, "moved_at": now}
                values = back if target.stage is Stage.OFFLINE else {"due_at": now, "asks": 0}
                records.change_targets(db, rollout, [node], **values)

    def tick(self) -> None:
        now = time.time()
        with self._database.reading() as db:
            numbers = records.due_rollouts(db, now)
            numbers |= {rollout.id for rollout in records.list_rollouts(db, State.RUNNING)}
        for number in sorted(numbers):
            with self._database.writing() as db:
                rollout = records.find_rollout(db, number, lock=True)
                if rollout.state is State.RUNNING:
                    _step(db, rollout, now)
                outgoing = _prompts(db, records.find_rollout(db, number), now)
            for node, message in outgoing:
                kind = wire.OFFER if isinstance(message, Offer) else wire.ASK
                self._publish(topics.down(node, kind), encode(message))

    def _serve(self, node: str, want: Want) -> None:
        now = time.time()
        with self._database.writing() as db:
            rollout, target = _addressed(db, node, want.serial)
            if not (rollout and target and rollout.state is State.RUNNING and target.stage in OPEN):
                return
            moved = want.left != target.remaining or target.stage is not Stage.DOWNLOADING
            records.change_targets(
                db,
                rollout,
                [node],
                stage=Stage.DOWNLOADING,
                detail="",
                size=max(target.size, want.left),
                remaining=want.left,
                moved_at=now if moved else target.moved_at,
                due_at=now + rollout.policy.answer_seconds,
                asks=0,
            )
            parcels = records.parcels_of(db, rollout.bundle_id)
        for parcel in parcels:
            if parcel.packed_sha256 == want.parcel:
                end = min(want.offset + wire.WINDOW_BYTES, parcel.packed_size)
                for offset in range(want.offset, end, wire.CHUNK_BYTES):
                    chunk = self._packed(parcel)[offset : offset + wire.CHUNK_BYTES]
                    self._publish(topics.down(node, wire.chunk_kind(parcel, offset)), chunk)

    def _note(self, node: str, progress: Progress) -> None:
        with self._database.writing() as db:
            rollout, target = _addressed(db, node, progress.serial)
            if rollout and target and (values := _changes(rollout, target, progress, time.time())):
                records.change_targets(db, rollout, [node], **values)
                if rollout.state is State.FINISHED:
                    records.change_rollout(db, rollout, state=State.RUNNING)

    def _read_packed(self, parcel: Parcel) -> bytes:
        with self._database.reading() as db:
            return records.packed(db, parcel)


def _addressed(db: Connection, node: str, serial: int) -> tuple[Rollout | None, Target | None]:
    """The rollout with this serial, and the node's part in it if it was ever sent the order."""
    rollout = records.lock_by_serial(db, serial)
    targets = records.targets_of(db, rollout, node) if rollout else []
    return rollout, next((target for target in targets if target.wave is not None), None)


def _changes(rollout: Rollout, target: Target, progress: Progress, now: float) -> dict[str, Any]:
    """What a node's report changes in its target."""
    stage = progress.stage
    if target.stage is Stage.RECALLING:
        recalled = stage in (Stage.RECALLED, *FAILURES)
        return {"stage": Stage.RECALLED, "due_at": None} if recalled else {}
    if target.stage in (Stage.REFUSED, Stage.SUPERSEDED, Stage.RECALLED):
        return {}
    if stage is Stage.UNKNOWN and target.stage not in FAILURES:
        return {"stage": Stage.QUEUED, "moved_at": now, "due_at": None}
    if stage not in _REPORTED:
        return {}
    values: dict[str, Any] = {"stage": stage, "detail": progress.detail.replace("\0", "")}
    if progress.shadow and progress.shadow.frames:
        values["shadow"] = progress.shadow
    if stage not in OPEN:
        values["due_at"] = None
    if stage is not target.stage:
        values |= {"moved_at": now, "asks": 0}
        if stage in OPEN:
            may_switch = stage is Stage.READY and rollout.cleared
            values["due_at"] = now if may_switch else now + rollout.policy.answer_seconds
    return values


def _step(db: Connection, rollout: Rollout, now: float) -> None:
    targets = records.targets_of(db, rollout)
    if absent := [t.node for t in targets if waves.is_absent(t, rollout.policy, now)]:
        records.change_targets(db, rollout, absent, stage=Stage.OFFLINE)
        targets = records.targets_of(db, rollout)
    match waves.decide(rollout, targets, now):
        case waves.Halt(reason):
            log.warning("Rollout %d halted: %r", rollout.id, reason)
            records.change_rollout(db, rollout, state=State.HALTED, reason=reason)
        case waves.Finish():
            records.change_rollout(db, rollout, state=State.FINISHED)
        case waves.Clear():
            records.change_rollout(db, rollout, cleared=True)
            records.wake(db, rollout, now)
        case waves.Release(wave, nodes):
            # A node that had never been heard when the rollout began may since have said more.
            manifest = records.manifest_of(db, rollout.bundle_id)
            for node in queries.fleet(db, *nodes):
                if reason := misfit(manifest, node):
                    nodes.remove(node.name)
                    records.change_targets(
                        db, rollout, [node.name], stage=Stage.REFUSED, detail=reason
                    )
            records.supersede(db, rollout, nodes)
            records.change_targets(
                db, rollout, nodes, stage=Stage.SENT, wave=wave, moved_at=now, due_at=now, asks=0
            )


def _prompts(db: Connection, rollout: Rollout, now: float) -> list[tuple[str, Offer | Ask]]:
    """What to say to each node whose answer is due; each silence doubles the wait."""
    outgoing = []
    for target in records.due_targets(db, rollout, now):
        due_at = None
        if message := _prompt(db, rollout, target):
            outgoing.append((target.node, message))
            wait = rollout.policy.answer_seconds / 2 * 2 ** min(target.asks, 20)
            due_at = now + min(wait, _LONGEST_WAIT_SECONDS)
        records.change_targets(db, rollout, [target.node], due_at=due_at, asks=target.asks + 1)
    return outgoing


def _prompt(db: Connection, rollout: Rollout, target: Target) -> Offer | Ask | None:
    serial, stage = rollout.serial, target.stage
    if stage is Stage.ACTIVE:
        return Ask(serial=serial)
    if stage is not Stage.RECALLING and (rollout.state is not State.RUNNING or stage not in OPEN):
        return None
    if stage not in (Stage.SENT, Stage.RECALLING):
        switch = rollout.cleared and stage is Stage.READY
        return None if stage is Stage.QUEUED else Ask(serial=serial, switch=switch)
    parcels = records.parcels_of(db, rollout.bundle_id)
    request = Request(serial=serial, nodes=[target.node], parcels=parcels)
    install, recall = request.signed(target.node, records.signatures(db, rollout, target.node))
    if stage is Stage.RECALLING:
        return Offer(serial=serial, signed=recall)
    return Offer(serial=serial, signed=install, shadow=not rollout.cleared)
