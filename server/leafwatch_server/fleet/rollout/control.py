"""What people do to rollouts. Each is a change in the database, which the collector acts on."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection

from leafwatch.bundle import SUFFIX, Bundle, built_in_names, find_bundle
from leafwatch.errors import LeafwatchError
from leafwatch.updates.wire import Stage
from leafwatch_server.fleet import queries, signing
from leafwatch_server.fleet.folder import FleetFolder
from leafwatch_server.fleet.rollout import records
from leafwatch_server.fleet.rollout.plan import Plan
from leafwatch_server.fleet.rollout.waves import FAILURES, Rollout, State, failure_objection
from leafwatch_server.site import Site


def known_bundle(db: Connection, name: str) -> Bundle:
    """By the id of one that the collector has, by a built-in model's name, or from a file."""
    file = records.bundle_file(db, name)
    return Bundle.read(file) if file else find_bundle(name)


def bundle_in_use(db: Connection, node_or_id: str) -> Bundle:
    """With the example features, which the node itself does not have."""
    for node in queries.fleet(db, node_or_id):
        if not node.model_id:
            raise LeafwatchError(f"{node.name} has not yet said which model it runs")
        node_or_id = node.model_id
    if file := records.bundle_file(db, node_or_id):
        return Bundle.read(file)
    for bundle in map(find_bundle, built_in_names()):
        if bundle.id == node_or_id:
            return bundle
    raise LeafwatchError(f"{node_or_id!r} is neither a node nor a model that the collector has")


def start(site: Site, plan: Plan, key_file: Path | None = None) -> Rollout:
    """Begin the rollout, or leave it unsigned where the key is kept elsewhere."""
    folder = FleetFolder(site.folder)
    folder.address()
    has_key = key_file or folder.signing_key.exists()
    key = signing.read_key(key_file or folder.signing_key) if has_key else None
    _offer_on_dashboard(site, plan.bundle)
    with site.database.writing() as db:
        records.add_bundle(db, plan.bundle)
        rollout = records.add_rollout(db, plan.bundle.id, plan.policy, plan.sizes, time.time())
        if key:
            _accept(db, folder, rollout, signing.sign(request_for(db, rollout), plan.bundle, key))
        return records.find_rollout(db, rollout.id)


def request_for(db: Connection, rollout: Rollout) -> signing.Request:
    return signing.Request(
        serial=rollout.serial,
        nodes=[target.node for target in records.targets_of(db, rollout)],
        parcels=records.parcels_of(db, rollout.bundle_id),
    )


def submit(site: Site, signatures: signing.Signatures) -> Rollout:
    """Begin a rollout whose orders were signed on another machine."""
    with site.database.writing() as db:
        rollout = records.lock_by_serial(db, signatures.serial)
        if rollout is None:
            raise LeafwatchError("these signatures are for no rollout of this collector")
        _require(rollout, "be signed", State.UNSIGNED)
        _accept(db, FleetFolder(site.folder), rollout, signatures)
        return rollout


def pause(site: Site, number: int | None) -> Rollout:
    """Send no more orders or chunks, and let no node switch."""
    with site.database.writing() as db:
        rollout = records.find_rollout(db, number, lock=True)
        _require(rollout, "be paused", State.RUNNING, State.PAUSED)
        records.change_rollout(db, rollout, state=State.PAUSED)
        return rollout


def resume(site: Site, number: int | None, *, anyway: bool = False) -> Rollout:
    """Carry on. After a halt that takes `anyway`, which accepts what caused it."""
    with site.database.writing() as db:
        rollout = records.find_rollout(db, number, lock=True)
        _require(rollout, "be resumed", State.PAUSED, State.HALTED, State.RUNNING)
        if rollout.state is State.HALTED:
            if not anyway:
                raise LeafwatchError(
                    f"rollout {rollout.id} halted. {rollout.reason} To accept that, add --anyway"
                )
            # Accepting a failed node is not accepting a shadow run that has yet to be judged.
            targets = records.targets_of(db, rollout)
            if failure_objection(rollout.policy, targets):
                failed = [target.node for target in targets if target.stage in FAILURES]
                records.change_targets(db, rollout, failed, forgiven=True)
            else:
                records.change_rollout(db, rollout, cleared=True)
        records.change_rollout(db, rollout, state=State.RUNNING, reason="")
        records.wake(db, rollout, time.time())
        return rollout


def roll_back(site: Site, number: int | None, nodes: Sequence[str] = ()) -> tuple[Rollout, int]:
    """Recall the order from those nodes, or from all; give how many may have received it."""
    with site.database.writing() as db:
        rollout = records.find_rollout(db, number, lock=True)
        if rollout.state is State.ROLLED_BACK:
            raise LeafwatchError(f"rollout {rollout.id} is already rolled back")
        targets = records.targets_of(db, rollout, *nodes)
        if unknown := set(nodes) - {target.node for target in targets}:
            raise LeafwatchError(f"rollout {rollout.id} has no node {min(unknown)!r}")
        targets = [t for t in targets if t.stage not in (Stage.REFUSED, Stage.RECALLED)]
        sent = [target.node for target in targets if target.wave is not None]
        unsent = [target.node for target in targets if target.wave is None]
        records.change_targets(db, rollout, sent, stage=Stage.RECALLING, due_at=0, asks=0)
        records.change_targets(db, rollout, unsent, stage=Stage.RECALLED, detail="never sent")
        if not nodes:
            records.change_rollout(db, rollout, state=State.ROLLED_BACK)
        return rollout, len(sent)


def _offer_on_dashboard(site: Site, bundle: Bundle) -> None:
    """So that the review page has its labels, and the photo check can use it."""
    if all(find_bundle(name).id != bundle.id for name in built_in_names()):
        name = re.sub(r"[^\w-]+", "-", bundle.manifest.name)[:40]
        bundle.write(site.models / f"{name}-{bundle.id}{SUFFIX}")


def _accept(
    db: Connection, folder: FleetFolder, rollout: Rollout, signatures: signing.Signatures
) -> None:
    signing.check(request_for(db, rollout), signatures, folder)
    records.add_signatures(db, rollout, signatures.by_node)
    records.change_rollout(db, rollout, state=State.RUNNING)


def _require(rollout: Rollout, action: str, *states: State) -> None:
    if rollout.state not in states:
        raise LeafwatchError(f"rollout {rollout.id} is {rollout.state}, so it cannot {action}")
