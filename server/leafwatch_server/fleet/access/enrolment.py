"""Give nodes their place, their login and their settings file; and take logins away."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from leafwatch.bundle import built_in_names, find_bundle
from leafwatch.errors import LeafwatchError
from leafwatch.files import write_atomically
from leafwatch.topics import is_node_name
from leafwatch_server.fleet import queries
from leafwatch_server.fleet.access import mosquitto
from leafwatch_server.fleet.access.roster import Entry
from leafwatch_server.fleet.folder import FleetFolder
from leafwatch_server.fleet.rollout import records
from leafwatch_server.settings import plain
from leafwatch_server.site import Site
from leafwatch_server.store import orchard
from leafwatch_server.store.database import AnyRow


@dataclass(frozen=True)
class Enrolled:
    entry: Entry
    model: str
    file: Path | None
    """None for a node that keeps the login that it had."""
    revoked: bool = False


def enrol(
    site: Site, entries: Sequence[Entry], out: Path, *, renew: bool = False
) -> list[Enrolled]:
    """Enrol all or none. A known node is only moved, unless `renew` gives it a new login."""
    folder = FleetFolder(site.folder)
    folder.address()
    with mosquitto.locked(folder):
        logins = mosquitto.logins(folder)
        enrolled, passwords = [], {}
        written: list[Path] = []
        try:
            with site.database.writing() as db:
                revoked = set() if renew else queries.revoked_nodes(db)
                for entry in _completed(entries, queries.fleet(db)):
                    model, crop = _model_and_crop(entry.crop)
                    if entry.node in revoked:
                        enrolled.append(Enrolled(entry, model, None, revoked=True))
                        continue
                    orchard.place(db, entry.node, entry.block, entry.tree)
                    known: dict[str, object] = {"planted": crop or None}
                    if entry.position:
                        known["latitude"], known["longitude"] = entry.position
                    file = None
                    if renew or entry.node not in logins:
                        known |= {"hardware_id": None, "board_changed_at": None}
                        passwords[entry.node] = password = mosquitto.new_password()
                        file = out / f"{entry.node}.toml"
                        text = _node_settings(folder, entry, model, password)
                        write_atomically(file, text.encode(), private=True)
                        written.append(file)
                    queries.change_member(db, entry.node, revoked_at=None, **known)
                    enrolled.append(Enrolled(entry, model, file))
            # Last: a node without a login counts as new, so running again completes a cut-off run.
            mosquitto.change_logins(folder, passwords)
        except BaseException:
            for file in written:
                file.unlink()
            raise
    return enrolled


def revoke(site: Site, names: Sequence[str]) -> None:
    """Shut nodes or readers out. A node's history stays with its tree."""
    folder = FleetFolder(site.folder)
    folder.address()
    with mosquitto.locked(folder), site.database.writing() as db:
        nodes = {node.name for node in queries.fleet(db, *names)}
        known = (nodes | set(mosquitto.logins(folder))) - {mosquitto.COLLECTOR}
        if unknown := [name for name in names if name not in known]:
            raise LeafwatchError(f"there is no node {unknown[0]!r}: see `leafwatch fleet list`")
        for node in nodes:
            queries.change_member(db, node, revoked_at=time.time())
            orchard.retire(db, node)
            records.refuse_open(db, node, "the node was revoked")
        mosquitto.change_logins(folder, dict.fromkeys(names))


def add_reader(folder: FleetFolder, name: str) -> tuple[str, str]:
    """A login that reads diagnoses and the orchard's state, and commands nothing."""
    folder.address()
    user, password = f"_{name}", mosquitto.new_password()
    if not is_node_name(name) or user == mosquitto.COLLECTOR:
        raise LeafwatchError(f"{name!r} cannot name a reader: try home-assistant")
    with mosquitto.locked(folder):
        mosquitto.change_logins(folder, {user: password})
    return user, password


def _completed(entries: Sequence[Entry], fleet: Sequence[AnyRow]) -> Iterator[Entry]:
    """What is left out for a known node stays as it was. A new one's tree is named after it."""
    known = {node.name: node for node in fleet if node.enrolled}
    spelling = {name.lower(): name for name in known}
    for entry in entries:
        if was := known.get(entry.node):
            position = None if was.latitude is None else (was.latitude, was.longitude)
            place = entry.block or was.block, entry.tree or was.tree
            yield Entry(
                was.name, *place, entry.crop or was.planted or "", entry.position or position
            )
        elif other := spelling.get(entry.node.lower()):
            raise LeafwatchError(f"{entry.node} differs from the node {other} in letter case alone")
        elif not entry.block:
            raise LeafwatchError(
                f"{entry.node} is no file or known node: to enrol it, give --block"
            )
        else:
            yield replace(entry, tree=entry.tree or entry.node)


@cache
def _model_and_crop(crop: str) -> tuple[str, str]:
    """The built-in model that a node starts with, and its crop as bundles spell it."""
    for name in built_in_names():
        if plain(name) == plain(crop):
            return name, find_bundle(name).manifest.crop
    return "any", crop


def _node_settings(folder: FleetFolder, entry: Entry, model: str, password: str) -> str:
    address = folder.address()
    authority = place = ""
    if address.tls and folder.authority.exists():
        authority = f"ca = '''\n{folder.authority.read_text()}'''\n"
    if entry.position:
        place = "\n[schedule]\nlatitude = {}\nlongitude = {}\n".format(*entry.position)
    where = msgspec.json.encode(f"{entry.block} / {entry.tree}").decode()
    return f"""\
# The Leafwatch node for {where}.
# This file holds the node's password: copy it to one card, and keep it private.
name = "{entry.node}"
model = "{model}"

[broker]
host = "{address.host}"
port = {address.port}
tls = {str(address.tls).lower()}
password = "{password}"
{authority}{place}
[updates]
public_key = '''
{folder.public_key.read_text()}'''
"""
