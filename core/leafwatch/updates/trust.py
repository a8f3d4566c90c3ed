"""Every rule by which a node believes an order or a byte. None of them reads the clock."""

import zlib
from collections.abc import Mapping

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from msgspec import Raw, Struct

from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import decode_manifest
from leafwatch.errors import LeafwatchError
from leafwatch.updates.orders import MAX_UPDATE_BYTES, Install, Order, Parcel, sha256

# Signed with each order, so that nothing else the key ever signs can pass for one.
_CONTEXT = b"leafwatch order 1\n"


class UntrustedError(LeafwatchError):
    """An order or a download that must change nothing."""


class Signed(Struct, frozen=True):
    order: Raw
    """Kept as written: the signature covers these exact bytes."""
    signature: bytes

    @classmethod
    def of(cls, order: Order, signature: bytes) -> "Signed":
        return cls(Raw(msgspec.json.encode(order)), signature)


def read_public_key(pem: str) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(pem.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise LeafwatchError(
            "the public key must be an Ed25519 key, from -----BEGIN PUBLIC KEY to END PUBLIC KEY"
        )
    return key


def sign(order: Order, key: Ed25519PrivateKey) -> Signed:
    return Signed.of(order, key.sign(_CONTEXT + msgspec.json.encode(order)))


def verify(signed: Signed, key: Ed25519PublicKey | None, node: str) -> Order:
    """The order, if the key signed it for this node. Nothing of it is parsed before that."""
    if key is None:
        raise UntrustedError("the node's settings hold no [updates] public_key")
    try:
        key.verify(signed.signature, _CONTEXT + bytes(signed.order))
        order: Order = msgspec.json.decode(signed.order, type=Order)
    except InvalidSignature:
        raise UntrustedError("the order is not signed by the key that the node trusts") from None
    except msgspec.DecodeError as error:
        raise UntrustedError(f"the node's software cannot read the order: {error}") from error
    if order.node != node:
        raise UntrustedError(f"the order is for the node {order.node!r}")
    return order


def check_install(order: Install, highest_serial: int) -> None:
    """Refuse a replay, and more bytes than a node should ever hold."""
    if order.serial <= highest_serial:
        raise UntrustedError("the node has already had this order or a later one")
    size = sum(max(parcel.size, parcel.packed_size) for parcel in order.parcels)
    if size > MAX_UPDATE_BYTES:
        raise UntrustedError(
            f"the model has {size / 2**20:.0f} MB, and an update may have {MAX_UPDATE_BYTES >> 20}"
        )


def check_packed(parcel: Parcel, packed: bytes) -> None:
    if (len(packed), sha256(packed)) != (parcel.packed_size, parcel.packed_sha256):
        raise UntrustedError("a downloaded part does not match the signed order")


def unpack(parcel: Parcel, packed: bytes) -> bytes:
    """A parcel's content. The decompressor sees only signed bytes, and stops at the signed size."""
    check_packed(parcel, packed)
    try:
        content = zlib.decompressobj().decompress(packed, parcel.size + 1)
    except zlib.error as error:
        raise UntrustedError(f"a downloaded part cannot be unpacked: {error}") from error
    if (len(content), sha256(content)) != (parcel.size, parcel.sha256):
        raise UntrustedError("an unpacked part does not match the signed order")
    return content


def assemble(order: Install, contents: Mapping[str, bytes]) -> Bundle:
    """The ordered bundle, from contents by hash. `Bundle` checks each part against the manifest."""
    raw_manifest = contents.get(order.parcels[0].sha256, b"")
    if sha256(raw_manifest) != order.parcels[0].sha256:
        raise UntrustedError("the manifest does not match the signed order")
    listed = decode_manifest(raw_manifest).node_parts
    parts = {
        role: contents[part.sha256] for role, part in listed.items() if part.sha256 in contents
    }
    return Bundle(raw_manifest, parts)
