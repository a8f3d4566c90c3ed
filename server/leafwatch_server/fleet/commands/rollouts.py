"""The commands that start, steer and show rollouts."""

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import msgspec

from leafwatch.bundle import find_bundle
from leafwatch.errors import LeafwatchError
from leafwatch.text import printable, table
from leafwatch.updates.wire import Stage
from leafwatch_server.fleet import signing
from leafwatch_server.fleet.rollout import control, records, waves, wording
from leafwatch_server.fleet.rollout.plan import Choice, Plan, plan
from leafwatch_server.fleet.rollout.waves import POLICY_HELP, Policy, Rollout, State, Target
from leafwatch_server.site import Site

_YEAR_SECONDS = 365 * 24 * 3600
_MODEL = "a bundle file, a built-in model, or the id of one rolled out before"


def add_commands(command: Callable[..., ArgumentParser]) -> None:
    def numbered(name: str, action: object) -> Callable[..., object]:
        add = command(name, action).add_argument
        add("number", type=int, nargs="?", metavar="ROLLOUT", help="default: the latest")
        return add

    def several(add: Callable[..., object], name: str) -> None:
        flags = f"--{name}s", f"--{name}"
        add(*flags, nargs="+", action="extend", default=[], metavar=name.upper())

    rollout = command("rollout", _rollout)
    add: Callable[..., object] = rollout.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("--all", action="store_true", help="to every node that the model suits")
    several(add, "block")
    several(add, "node")
    add("--dry-run", action="store_true", help="show the nodes and the bytes, and send nothing")
    add("--key", type=Path, metavar="FILE", help="the signing key, if it is kept elsewhere")
    add("--wait", action="store_true", help="follow it; exit 0 only if no node failed")
    limits = rollout.add_argument_group("waves and limits")
    for name, meaning in POLICY_HELP.items():
        usual = f"{meaning} (usually {getattr(Policy(), name):g})"
        limits.add_argument(f"--{name.replace('_', '-')}", metavar="N", help=usual)
    add = numbered("status", _status)
    add("--json", action="store_true")
    add("--wait", action="store_true", help="follow it; exit 0 only if no node failed")
    numbered("pause", _pause)
    numbered("resume", _resume)("--anyway", action="store_true", help="accept what halted it")
    several(numbered("rollback", _rollback), "node")
    add = command("export", _export).add_argument
    add("model", metavar="NODE|ID", help="a node, for the model that it runs, or a model's id")
    add("--out", type=Path, required=True, metavar="FILE")
    numbered("request", _request)("--out", type=Path, required=True, metavar="FILE")
    add = command("sign", sign).add_argument
    add("request", type=Path, metavar="REQUEST")
    add("--model", required=True, metavar="FILE", help="your own copy of the bundle")
    add("--key", type=Path, required=True, metavar="FILE")
    add("--out", type=Path, required=True, metavar="FILE")
    command("submit", _submit).add_argument("signatures", type=Path, metavar="SIGNATURES")


def _rollout(options: Namespace) -> int:
    """Send a model to nodes: canaries first, then waves."""
    settings = {name: value for name in POLICY_HELP if (value := getattr(options, name))}
    choice = Choice(options.all, options.blocks, options.nodes)
    with Site.open(options.data) as site:
        with site.database.reading() as db:
            planned = plan(db, control.known_bundle(db, options.model), choice, settings)
        _print_plan(planned)
        if options.dry_run:
            return 0
        rollout = control.start(site, planned, options.key)
        if rollout.state is State.UNSIGNED:
            print(
                f"Rollout {rollout.id} waits for its signatures: run `leafwatch fleet request`, "
                "then `sign` where the key is, then `submit`."
            )
        else:
            print(f"Rollout {rollout.id} has begun: `leafwatch fleet status` follows it.")
        return _follow(site, rollout.id) if options.wait else 0


def _status(options: Namespace) -> int:
    """Show a rollout node by node, with what its shadow run found."""
    with Site.open(options.data) as site:
        if options.wait:
            return _follow(site, options.number)
        rollout, targets = _read(site, options.number)
    if options.json:
        print(msgspec.json.encode({**msgspec.structs.asdict(rollout), "nodes": targets}).decode())
    else:
        _print_status(rollout, targets)
    return 0


def _pause(options: Namespace) -> None:
    """Stop a rollout's downloads and switches until it is resumed."""
    with Site.open(options.data) as site:
        print(f"Rollout {control.pause(site, options.number).id} is paused.")


def _resume(options: Namespace) -> None:
    """Carry on with a rollout that was paused or has halted."""
    with Site.open(options.data) as site:
        rollout = control.resume(site, options.number, anyway=options.anyway)
    print(f"Rollout {rollout.id} is running.")


def _rollback(options: Namespace) -> None:
    """End a rollout and return its nodes, or some of them, to the model they had."""
    with Site.open(options.data) as site:
        rollout, count = control.roll_back(site, options.number, options.nodes)
    print(
        f"Rollout {rollout.id} is recalled. Nodes to return, as soon as they are online: {count}."
    )


def _export(options: Namespace) -> None:
    """Write a model that the fleet runs to a file, for `leafwatch train --from`."""
    with Site.open(options.data) as site, site.database.reading() as db:
        bundle = control.bundle_in_use(db, options.model)
    bundle.write(options.out)
    print(printable(f"{options.out} holds {bundle.manifest.name} (id {bundle.id})."))


def _request(options: Namespace) -> None:
    """Write a rollout's orders to a file, to be signed on another machine."""
    with Site.open(options.data) as site, site.database.reading() as db:
        request = control.request_for(db, records.find_rollout(db, options.number))
    signing.write_file(options.out, request)
    print(printable(f"Wrote {options.out}: run `leafwatch fleet sign` on it where the key is."))


def sign(options: Namespace) -> None:
    """Sign a request, on the machine that keeps the key."""
    request = signing.read_file(options.request, signing.Request)
    if request.serial > time.time() + _YEAR_SECONDS:
        # Nodes would take it, and then refuse every honest order as older.
        raise LeafwatchError("the request is dated over a year ahead: check both machines' clocks")
    bundle = find_bundle(options.model)
    signing.write_file(options.out, signing.sign(request, bundle, signing.read_key(options.key)))
    nodes = ", ".join(request.nodes)
    print(printable(f"Signed {bundle.manifest.name} (id {bundle.id}) for: {nodes}"))


def _submit(options: Namespace) -> None:
    """Begin the rollout that these signatures are for."""
    with Site.open(options.data) as site:
        rollout = control.submit(site, signing.read_file(options.signatures, signing.Signatures))
    print(f"Rollout {rollout.id} has begun.")


def _follow(site: Site, number: int | None) -> int:
    """Until the rollout stops, or only nodes that cannot act now are left."""
    last = None
    while True:
        rollout, targets = _read(site, number)
        stages = Counter(target.stage for target in targets)
        if stages != last:
            print(wording.tally(stages), flush=True)
        is_moving = stages.keys() & {Stage.QUEUED, *waves.UNDER_WAY}
        if not (is_moving and rollout.state is State.RUNNING) and stages == last:
            _print_status(rollout, targets)
            is_sound = rollout.state in (State.RUNNING, State.FINISHED) and stages[Stage.ACTIVE]
            return 0 if is_sound and not stages.keys() & set(waves.FAILURES) else 1
        number, last = rollout.id, stages
        time.sleep(1)


def _read(site: Site, number: int | None) -> tuple[Rollout, list[Target]]:
    with site.database.reading() as db:
        rollout = records.find_rollout(db, number)
        return rollout, records.targets_of(db, rollout)


def _print_plan(planned: Plan) -> None:
    rows = [(node, wording.kilobytes(cost)) for node, cost in planned.costs.items()]
    rows += [(node, f"left out: {reason}") for node, reason in planned.left_out.items()]
    print(table([("node", "data"), *rows]))
    print(printable(wording.summary(planned)))


def _print_status(rollout: Rollout, targets: list[Target]) -> None:
    title = f"Rollout {rollout.id} of {rollout.name} (id {rollout.bundle_id}): {rollout.state}."
    print(printable(f"{title} {wording.situation(rollout, targets)}".strip()), end="\n\n")
    if (shadow := waves.pooled(targets)).frames:
        found = waves.measures(shadow, rollout.policy)
        rows = [(m.name, m.found, m.limit, "" if m.passed else "OUTSIDE") for m in found]
        print(table([("shadow run", "found", "limit", ""), *rows]), end="\n\n")
    nodes = [(t.node, wording.wave_of(t), t.stage, wording.note_on(t)) for t in targets]
    print(table([("node", "wave", "stage", ""), *nodes]))
    if rollout.state is State.HALTED:
        print(
            "\n`leafwatch fleet resume --anyway` accepts this; `fleet rollback` ends the rollout."
        )
