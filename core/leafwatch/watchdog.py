"""Tell systemd that a service is ready, and that it still makes progress."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    """Send "READY=1", "WATCHDOG=1" or "STOPPING=1". Outside systemd this does nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            abstract = address.startswith("@")
            target = "\0" + address[1:] if abstract else address
            channel.sendto(state.encode(), socket.MSG_DONTWAIT, target)
