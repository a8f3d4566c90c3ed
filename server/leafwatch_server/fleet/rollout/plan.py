"""Which nodes a bundle would go to, in what order, and at what cost in bytes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import msgspec
from sqlalchemy import Connection

from leafwatch import __version__
from leafwatch.bundle import Bundle, built_in_names, find_bundle
from leafwatch.bundle.manifest import Manifest
from leafwatch.errors import LeafwatchError
from leafwatch.updates.orders import MAX_UPDATE_BYTES, contents, lacking, pack
from leafwatch_server.fleet import queries
from leafwatch_server.fleet.rollout import records
from leafwatch_server.fleet.rollout.waves import OPEN, Policy
from leafwatch_server.settings import plain
from leafwatch_server.store.database import AnyRow

# The order and the reports; then requests, topics, and TLS, TCP and IP headers.
_FIXED_BYTES, _OVERHEAD = 3500, 1.08


@dataclass(frozen=True)
class Choice:
    everyone: bool = False
    blocks: Sequence[str] = ()
    nodes: Sequence[str] = ()


@dataclass(frozen=True)
class Plan:
    bundle: Bundle
    policy: Policy
    sizes: dict[str, int]
    """Each node's download, in the order of their turns."""
    left_out: dict[str, str]
    """With the reason."""

    @property
    def costs(self) -> dict[str, int]:
        """About what each node's carrier will count."""
        return {node: round(size * _OVERHEAD) + _FIXED_BYTES for node, size in self.sizes.items()}


def plan(db: Connection, bundle: Bundle, choice: Choice, settings: Mapping[str, object]) -> Plan:
    """`settings` are the fields of `Policy` that the user gave, as numbers or as text."""
    if bundle.manifest.known_answer is None:
        raise LeafwatchError("the bundle has no known-answer test, so every node would refuse it")
    if sum(map(len, contents(bundle).values())) > MAX_UPDATE_BYTES:
        raise LeafwatchError(f"an update may have at most {MAX_UPDATE_BYTES >> 20} MB")
    updating = {row.node for row in records.history(db) if row.stage in OPEN}
    named, taken, left_out = set(choice.nodes), [], {}
    for node in _chosen(queries.fleet(db), choice):
        if reason := misfit(bundle.manifest, node):
            if node.name in named:
                raise LeafwatchError(f"{node.name} cannot take this model: {reason}")
            left_out[node.name] = reason
        elif node.model_id == bundle.id and node.name not in updating:
            left_out[node.name] = "it already runs this model"
        else:
            taken.append(node)
    if not taken:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in list(left_out.items())[:5])
        raise LeafwatchError(f"there is no node to update ({reasons or 'none is enrolled'})")
    parcels = records.parcels_of(db, bundle.id) or list(pack(bundle))

    @cache
    def size(model_id: str | None, software: str | None) -> int:
        held = {parcel.sha256 for parcel in records.parcels_of(db, model_id or "")}
        if software in (None, __version__):
            held |= _built_in_contents()
        return sum(parcel.packed_size for parcel in lacking(parcels, held))

    sizes = {node.name: size(node.model_id, node.software) for node in _in_turn(taken)}
    return Plan(bundle, _policy(settings, len(taken)), sizes, left_out)


def misfit(manifest: Manifest, node: AnyRow) -> str:
    """Why the node must not be sent this model, if it must not."""
    crop = node.planted or node.crop or "any"
    if node.revoked_at or node.retired:
        return "it is revoked" if node.revoked_at else "it is retired"
    if plain(crop) != plain(manifest.crop) and "any" not in (plain(crop), plain(manifest.crop)):
        return f"it watches {crop}, and the model is for {manifest.crop}"
    if node.software and not manifest.runs_on(node.software):
        return f"it has Leafwatch {node.software}, and the model needs {manifest.needs}"
    return ""


def _chosen(fleet: Sequence[AnyRow], choice: Choice) -> list[AnyRow]:
    if not (choice.everyone or choice.blocks or choice.nodes):
        raise LeafwatchError("choose nodes, blocks or all")
    names = {node.name for node in fleet}
    if unknown := [name for name in choice.nodes if name not in names]:
        raise LeafwatchError(f"there is no node {unknown[0]!r}")
    known = {node.block.casefold(): node.block for node in fleet}
    if unknown := [name for name in choice.blocks if name.casefold() not in known]:
        raise LeafwatchError(
            f"no node is in a block {unknown[0]!r}: there are {', '.join(sorted(known.values()))}"
        )
    named, blocks = set(choice.nodes), {name.casefold() for name in choice.blocks}
    return [
        node
        for node in fleet
        if node.name in named
        or (not node.retired and (choice.everyone or node.block.casefold() in blocks))
    ]


def _in_turn(nodes: Sequence[AnyRow]) -> list[AnyRow]:
    """One from each block in turn, starting with those that have lately seen a leaf."""
    seen: Counter[str] = Counter()
    turn = {}
    freshest = sorted(nodes, key=lambda node: (-node.verdict_at, -node.last_seen))
    for node in freshest:
        turn[node.name] = not node.verdict_at, not node.last_seen, seen[node.block]
        seen[node.block] += 1
    return sorted(freshest, key=lambda node: turn[node.name])


def _policy(settings: Mapping[str, object], count: int) -> Policy:
    usual = Policy()
    fitted = {
        "canaries": min(usual.canaries, max(1, count // 3)),
        "wave_size": max(usual.wave_size, count // 10),
    }
    try:
        return msgspec.convert(fitted | dict(settings), Policy, strict=False)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$.")
        raise LeafwatchError(f"{field.strip('`').replace('_', '-')}: {problem}") from None


@cache
def _built_in_contents() -> frozenset[str]:
    return frozenset(digest for name in built_in_names() for digest in contents(find_bundle(name)))
