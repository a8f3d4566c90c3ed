"""What `leafwatch server init` makes for the fleet: keys, certificates and a broker's files."""

import argparse
import ipaddress
import os
import re
import shlex
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from leafwatch.errors import LeafwatchError
from leafwatch.files import write_atomically
from leafwatch.updates.trust import read_public_key
from leafwatch_server.fleet import signing
from leafwatch_server.fleet.access import certificates, mosquitto
from leafwatch_server.fleet.folder import Address, FleetFolder

PASSWORD_VARIABLE = "LEAFWATCH_BROKER_PASSWORD"
_HOST = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")


@dataclass(frozen=True)
class Made:
    """The collector's login, and what to tell the user."""

    host: str
    port: int
    tls: bool
    ca_file: Path | None
    username: str
    password: str
    instructions: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", help="the broker's name or address as nodes reach it (default: this machine's)")
    add("--broker-port", type=port, metavar="N", help="the port that nodes use (default 8883)")
    add("--local-port", type=port, metavar="N", help="the collector's (default: the next one)")
    add("--public-key", type=Path, metavar="FILE", help="trust this key, and make no signing key")
    add = parser.add_argument_group("an existing broker").add_argument
    add("--existing-broker", action="store_true", help="use the broker at --host")
    add("--broker-ca", type=Path, metavar="FILE", help="its authority (default: the system's)")
    add("--broker-user", metavar="NAME", help=f"log in so, with the password ${PASSWORD_VARIABLE}")
    add("--no-tls", action="store_true", help="it has no TLS: for a private network only")


def port(text: str) -> int:
    if not 0 < int(text) < 65536:
        raise ValueError(text)
    return int(text)


def initialise(data: Path, options: argparse.Namespace) -> Made:
    """Make what is missing. Keys that nodes already trust are never replaced."""
    folder = FleetFolder(data)
    address = _address(options)
    password = os.environ.get(PASSWORD_VARIABLE) if options.broker_user else None
    if options.broker_user and not password:
        raise LeafwatchError(f"put {options.broker_user}'s password in {PASSWORD_VARIABLE}")
    authority = options.broker_ca and _read_authority(options.broker_ca)
    public_key = options.public_key and options.public_key.read_text("utf-8-sig", "replace")
    if options.public_key:
        read_public_key(public_key)

    folder.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not folder.public_key.exists():
        write_atomically(folder.public_key, (public_key or signing.make_key(folder)).encode())
    password = password or mosquitto.new_password()
    username = options.broker_user or mosquitto.COLLECTOR
    mosquitto.change_logins(folder, {} if options.broker_user else {username: password})
    if address.local_port is None:
        if authority:
            write_atomically(folder.authority, authority.encode())
        folder.save_address(address)
        ca_file = folder.authority if authority else None
        told = _existing_instructions(folder, address)
        return Made(address.host, address.port, address.tls, ca_file, username, password, told)
    if not folder.authority_key.exists():
        certificates.make_authority(folder)
    _configure(folder, address)
    told = instructions(folder, address)
    return Made("127.0.0.1", address.local_port, False, None, username, password, told)


def readdress(folder: FleetFolder, host: str | None, node_port: int | None) -> Address:
    """Write the broker's files again, for another address or after the folder has moved."""
    address = folder.address()
    if node_port and node_port == address.local_port:
        raise LeafwatchError(f"port {node_port} is the collector's own: choose another")
    address = replace(address, host=_host(host or address.host), port=node_port or address.port)
    if address.local_port is None:
        folder.save_address(address)
    else:
        _configure(folder, address)
    return address


def instructions(folder: FleetFolder, address: Address) -> str:
    if address.local_port is None:
        return _existing_instructions(folder, address)
    return (
        "Start the broker (apt install mosquitto) with:\n"
        f"  mosquitto -c {shlex.quote(str(folder.mosquitto))}\n"
        f"Nodes will connect to {address.host}, port {address.port}. If they cannot reach that "
        "name, change it\nbefore enrolling any: "
        f"leafwatch fleet broker --data {shlex.quote(str(folder.data))} --host NAME"
    )


def _existing_instructions(folder: FleetFolder, address: Address) -> str:
    return (
        f"Nodes will connect to {address.host}, port {address.port}. That broker needs each login "
        f"in\n{folder.passwords} and the rights in {folder.acl} (Mosquitto's formats)."
    )


def _configure(folder: FleetFolder, address: Address) -> None:
    certificates.certify_broker(folder, address.host)
    mosquitto.configure(folder, address)
    folder.save_address(address)


def _address(options: argparse.Namespace) -> Address:
    if options.existing_broker:
        if not options.host:
            raise LeafwatchError("--existing-broker needs its --host")
        if options.no_tls and options.broker_ca:
            raise LeafwatchError("--broker-ca and --no-tls contradict each other")
        number = options.broker_port or (1883 if options.no_tls else 8883)
        return Address(host=_host(options.host), port=number, tls=not options.no_tls)
    if options.broker_ca or options.broker_user or options.no_tls:
        raise LeafwatchError("--broker-ca, --broker-user and --no-tls go with --existing-broker")
    number = options.broker_port or 8883
    local = options.local_port or number + 1
    if local in (number, 65536):
        raise LeafwatchError("give the collector a port of its own with --local-port")
    return Address(host=_host(options.host or socket.gethostname()), port=number, local_port=local)


def _host(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        if len(text) > 253 or not _HOST.fullmatch(text.lower()):
            raise LeafwatchError(
                f"{text!r} is not a host: give a bare name or address, such as farm.example"
            ) from None
        return text.lower()


def _read_authority(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, TypeError, ValueError):
        raise LeafwatchError(f"{path} holds no certificate in PEM form") from None
    if "PRIVATE KEY" in text:
        raise LeafwatchError(f"{path} holds a private key, and every node would get a copy")
    return text
