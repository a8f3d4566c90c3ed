"""Mosquitto's configuration, password and access files, and telling it that they changed."""

import base64
import fcntl
import getpass
import hashlib
import os
import secrets
import signal
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from leafwatch import topics
from leafwatch.files import write_atomically
from leafwatch_server.fleet.folder import Address, FleetFolder

COLLECTOR = "_collector"
"""No node's name starts with an underscore. Every other login that does is a reader."""
_ITERATIONS = 101
"""Mosquitto's own default, and enough: the passwords are 192 random bits."""


def new_password() -> str:
    return secrets.token_hex(24)


def configure(folder: FleetFolder, address: Address) -> None:
    home = folder.mosquitto.parent
    home.mkdir(mode=0o700, exist_ok=True)
    interface = " 127.0.0.1" if address.host in ("localhost", "127.0.0.1") else ""
    text = f"""\
# Mosquitto 2 for Leafwatch. `leafwatch fleet broker` writes this file again.

# Started as root, the broker becomes the owner of the keys, so that it can read them.
user {getpass.getuser()}
pid_file {home}/mosquitto.pid

allow_anonymous false
password_file {folder.passwords}
acl_file {folder.acl}

persistence true
persistence_location {home}/
autosave_interval 300
persistent_client_expiration 1y

# With the default queue of 1000, a burst after an outage is dropped in silence.
max_queued_messages 1000000
max_queued_bytes 268435456
max_inflight_messages 1000
max_packet_size 1048576
set_tcp_nodelay true

# Nodes. A client's id is forced to its login, so that none can take over another's session.
listener {address.port}{interface}
certfile {folder.certificate}
keyfile {folder.certificate_key}
use_username_as_clientid true

# The collector, on this machine alone.
listener {address.local_port} 127.0.0.1
"""
    write_atomically(folder.mosquitto, text.encode())


@contextmanager
def locked(folder: FleetFolder) -> Iterator[None]:
    """Hold this while changing logins, so that two commands do not undo each other."""
    with (folder.root / "logins.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def logins(folder: FleetFolder) -> dict[str, str]:
    """Each user's password hash."""
    lines = folder.passwords.read_text().splitlines() if folder.passwords.exists() else []
    return dict(line.split(":", 1) for line in lines if ":" in line)


def change_logins(folder: FleetFolder, passwords: Mapping[str, str | None]) -> None:
    """Set these users' passwords, or (None) remove the users."""
    hashes = logins(folder) | {user: new and _hash(new) for user, new in passwords.items()}
    kept = {user: hashed for user, hashed in sorted(hashes.items()) if hashed}
    write_atomically(folder.acl, _access_list(kept).encode(), private=True)
    lines = "".join(f"{user}:{hashed}\n" for user, hashed in kept.items())
    write_atomically(folder.passwords, lines.encode(), private=True)


def reload(folder: FleetFolder) -> str:
    """Make the running broker read its files again; else say what is left for the user to do."""
    if folder.address().local_port is None:
        return (
            f"Your broker must now take the same change: {folder.passwords} and {folder.acl} "
            "hold the logins and rights in Mosquitto's format."
        )
    try:
        pid = int(folder.mosquitto.with_suffix(".pid").read_text())
        # The file outlives a power cut, and its number may now be another program's.
        if Path(f"/proc/{pid}/comm").read_text().strip() == "mosquitto":
            os.kill(pid, signal.SIGHUP)
            return ""
    except (OSError, ValueError):
        pass
    return (
        "This takes effect when Mosquitto next starts. If it is running out of this command's "
        "reach, restart it or send it SIGHUP."
    )


def _hash(password: str) -> str:
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    return f"$7${_ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def _access_list(users: Iterable[str]) -> str:
    lines = [f"pattern write {topics.up('%u', '#')}", f"pattern read {topics.down('%u', '#')}"]
    for user in users:
        if user == COLLECTOR:
            lines += ["", f"user {user}", "topic readwrite #"]
        elif not topics.is_node_name(user):
            shown = topics.up("+", "#"), f"{topics.ROOT}/_orchard/#", "homeassistant/#"
            lines += ["", f"user {user}", *(f"topic read {topic}" for topic in shown)]
    return "\n".join(lines) + "\n"
