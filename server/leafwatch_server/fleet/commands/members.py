"""The commands that say who belongs to the fleet."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

import msgspec

from leafwatch.errors import LeafwatchError
from leafwatch.text import printable, table
from leafwatch_server.days import span
from leafwatch_server.fleet import setup
from leafwatch_server.fleet.access import enrolment, mosquitto, roster
from leafwatch_server.fleet.folder import FleetFolder
from leafwatch_server.fleet.listing import listing
from leafwatch_server.site import Site

_CELLS = ("block", "tree", "crop", "position")


def add_commands(command: Callable[..., ArgumentParser]) -> None:
    add = command("enroll", _enroll).add_argument
    add("what", metavar="NODE|FILE.csv", help="columns: node, block, tree, crop, position")
    add("--block", help="one node's block")
    add("--tree", help="its tree (default: the node's name)")
    add("--crop", help="its crop, which chooses its first model")
    add("--position", metavar="LAT,LON", help="south of the equator, write --position=-33.9,18.4")
    add("--out", type=Path, metavar="DIR", help="for the nodes' files (default: DIR/nodes)")
    add("--renew", action="store_true", help="give known nodes new logins, ending the old ones")
    command("list", _list).add_argument("--json", action="store_true", help="an object a line")
    command("revoke", _revoke).add_argument("names", nargs="+", metavar="NODE")
    command("reader", _reader).add_argument("name", help="such as home-assistant")
    add = command("broker", _broker).add_argument
    add("--host", help="the broker's name or address as nodes reach it")
    add("--broker-port", type=setup.port, metavar="N", help="the port that nodes use")


def _enroll(options: Namespace) -> None:
    """Enrol one node or a CSV file of them, and write a settings file for each card."""
    cells = {name: value for name in _CELLS if (value := getattr(options, name)) is not None}
    path = Path(options.what)
    if path.suffix.lower() in (".csv", ".tsv", ".txt") or (
        not cells and not options.renew and path.exists()
    ):
        if cells:
            raise LeafwatchError(f"--{min(cells)} is for one node: in a file, make it a column")
        entries = roster.read_roster(path)
    else:
        entries = [roster.entry({"node": options.what, **cells}, needed=())]
    with Site.open(options.data) as site:
        out = options.out or site.folder / "nodes"
        enrolled = enrolment.enrol(site, entries, out, renew=options.renew)
    rows: list[tuple[object, ...]] = [("node", *_CELLS, "first model", "file")]
    for one in enrolled:
        entry = one.entry
        position = entry.position and "{}, {}".format(*entry.position)
        kept = "still revoked" if one.revoked else "keeps its file"
        model, file = (one.model, one.file) if one.file else (None, f"{kept}: see --renew")
        rows.append(
            (entry.node, entry.block, entry.tree, entry.crop or None, position, model, file)
        )
    print(table(rows))
    if any(one.file for one in enrolled):
        print(
            "\nEach file holds a password: copy it to its node's card alone, then delete it here."
        )
        _reload(options)


def _list(options: Namespace) -> None:
    """Show each node with its place, its model and its latest update."""
    with Site.open(options.data) as site, site.database.reading() as db:
        nodes = listing(db)
    if options.json:
        print(msgspec.json.Encoder().encode_lines(nodes).decode(), end="")
        return
    rows = [
        (
            *(node.node, node.block, node.tree, node.crop, node.model, node.model_id),
            f"{span(time.time() - node.last_seen)} ago" if node.last_seen else "never",
            node.rollout and f"{node.rollout}: {node.stage}",
            node.warning,
        )
        for node in nodes
    ]
    print(table([("node", "block", "tree", "crop", "model", "id", "heard", "rollout", ""), *rows]))


def _revoke(options: Namespace) -> None:
    """Shut nodes or readers out of the broker. The trees keep their history."""
    with Site.open(options.data) as site:
        enrolment.revoke(site, options.names)
    print(printable(f"Revoked {', '.join(options.names)}."))
    _reload(options)


def _reader(options: Namespace) -> None:
    """Make a read-only broker login, for Home Assistant or another program."""
    user, password = enrolment.add_reader(FleetFolder(options.data), options.name)
    print(f"User: {user}\nPassword, shown only now: {password}")
    _reload(options)


def _broker(options: Namespace) -> None:
    """Write the broker's configuration again: for a new address, or after moving the folder."""
    folder = FleetFolder(options.data)
    address = setup.readdress(folder, options.host, options.broker_port)
    print(setup.instructions(folder, address))
    print("Restart it if it is running. Nodes already enrolled keep the address in their files.")


def _reload(options: Namespace) -> None:
    if left_to_do := mosquitto.reload(FleetFolder(options.data)):
        print(left_to_do)
