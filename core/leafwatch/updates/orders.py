"""The statements that the fleet's key signs, and the parcels that they list."""

import hashlib
import zlib
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from leafwatch.bundle import Bundle

MAX_UPDATE_BYTES = 256 * 2**20

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Size = Annotated[int, Meta(ge=0, le=2**40)]
Serial = Annotated[int, Meta(ge=1, lt=2**53)]
"""Names an order. Each rollout's is higher than every earlier one's."""


class Parcel(Struct, frozen=True, array_like=True):
    """A bundle's manifest or one of its parts, and the compressed form in which it travels."""

    sha256: Digest
    size: Size
    packed_sha256: Digest
    packed_size: Size


class Install(Struct, frozen=True, kw_only=True, tag="install"):
    """Lets one node take one bundle, once."""

    node: str
    serial: Serial
    parcels: Annotated[tuple[Parcel, ...], Meta(min_length=1, max_length=33)]
    """The manifest first."""

    @property
    def model_id(self) -> str:
        return self.parcels[0].sha256[:12]


class Recall(Struct, frozen=True, kw_only=True, tag="recall"):
    """Withdraws the `Install` with this serial: the node returns to the model it had before."""

    node: str
    serial: Serial


Order = Install | Recall


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def contents(bundle: Bundle) -> dict[str, bytes]:
    """All that a node needs of a bundle, by hash, the manifest first."""
    parts = {part.sha256: bundle.part(role) for role, part in bundle.manifest.node_parts.items()}
    return {sha256(bundle.raw_manifest): bundle.raw_manifest, **parts}


def pack(bundle: Bundle) -> dict[Parcel, bytes]:
    """The bundle's parcels, each with the bytes that travel."""
    parcels = {}
    for digest, content in contents(bundle).items():
        packed = zlib.compress(content)
        parcels[Parcel(digest, len(content), sha256(packed), len(packed))] = packed
    return parcels


def lacking(parcels: Iterable[Parcel], held: Iterable[str]) -> list[Parcel]:
    """The parcels that a node must download when it has the contents with these hashes."""
    hashes = set(held)
    return [parcel for parcel in parcels if parcel.sha256 not in hashes]
