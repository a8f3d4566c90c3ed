"""The fleet's signing key, and the files by which orders are signed on another machine."""

import getpass
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from leafwatch.bundle import Bundle
from leafwatch.errors import LeafwatchError
from leafwatch.files import write_atomically
from leafwatch.updates import trust
from leafwatch.updates.orders import Install, Parcel, Recall, Serial, contents
from leafwatch.updates.trust import Signed
from leafwatch_server.fleet.access.certificates import private_pem
from leafwatch_server.fleet.folder import FleetFolder


class Request(Struct, frozen=True, kw_only=True, tag="request"):
    """A rollout's orders, to be signed."""

    version: Literal[1] = 1
    serial: Serial
    nodes: list[str]
    parcels: tuple[Parcel, ...]

    def orders(self, node: str) -> tuple[Install, Recall]:
        """The recall is signed in advance, so that a rollback never waits for the key."""
        install = Install(node=node, serial=self.serial, parcels=self.parcels)
        return install, Recall(node=node, serial=self.serial)

    def signed(self, node: str, signatures: tuple[bytes, bytes]) -> tuple[Signed, Signed]:
        install, recall = self.orders(node)
        return Signed.of(install, signatures[0]), Signed.of(recall, signatures[1])


class Signatures(Struct, frozen=True, kw_only=True, tag="signatures"):
    version: Literal[1] = 1
    serial: Serial
    by_node: dict[str, tuple[bytes, bytes]]
    """Of the install and of the recall."""


_File = TypeVar("_File", Request, Signatures)


def make_key(folder: FleetFolder) -> str:
    """Write a new signing key, and give its public half."""
    key = Ed25519PrivateKey.generate()
    write_atomically(folder.signing_key, private_pem(key), private=True)
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(*form).decode()


def read_key(path: Path) -> Ed25519PrivateKey:
    """A key in PEM form; the terminal is asked for the passphrase of one that has any."""
    pem = path.read_bytes()
    passphrase = getpass.getpass(f"Passphrase of {path}: ") if b"ENCRYPTED" in pem else ""
    try:
        key = serialization.load_pem_private_key(pem, passphrase.encode() or None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise LeafwatchError(f"{path} is not an Ed25519 private key, or the passphrase is wrong")
    return key


def sign(request: Request, bundle: Bundle, key: Ed25519PrivateKey) -> Signatures:
    """Sign only for the bundle that the signer has in hand, whatever the collector asked."""
    asked = [(parcel.sha256, parcel.size) for parcel in request.parcels]
    if asked != [(digest, len(content)) for digest, content in contents(bundle).items()]:
        raise LeafwatchError(f"the request is for another model than {bundle.manifest.name}")
    by_node = {}
    for node in request.nodes:
        install, recall = request.orders(node)
        by_node[node] = trust.sign(install, key).signature, trust.sign(recall, key).signature
    return Signatures(serial=request.serial, by_node=by_node)


def check(request: Request, signatures: Signatures, folder: FleetFolder) -> None:
    """Refuse here what every node would refuse."""
    key = trust.read_public_key(folder.public_key.read_text())
    for node in request.nodes:
        for signed in request.signed(node, signatures.by_node.get(node, (b"", b""))):
            try:
                trust.verify(signed, key, node)
            except trust.UntrustedError:
                raise LeafwatchError(
                    f"{node}'s orders are not signed by the key whose public half is "
                    f"{folder.public_key}"
                ) from None


def write_file(path: Path, content: Request | Signatures) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content)))


def read_file(path: Path, kind: type[_File]) -> _File:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        name = kind.__name__.lower()
        raise LeafwatchError(f"{path} does not hold a rollout's {name}: {error}") from error
