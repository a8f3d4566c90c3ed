"""Count the bytes that a node's month costs without pictures, over TLS to real Mosquitto.

A day of default settings is played 120 times faster, so it takes 12 minutes: 24 captures in 12
hours of light, each of a frame with many diseased leaves, which gives the largest record. The
kernel counts the bytes and segments both ways, and each segment is billed 52 bytes of headers.
The last line is JSON.
"""

import argparse
import json
import socket
import struct
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from leafwatch import messages, topics
from leafwatch_device.settings import BrokerSettings
from tests.device.rig import NodeProcess, Peer, Relay, branch, tls_broker

SPEED = 120
HEADER_BYTES = 52
NAME = "north-block-row-12"


def billed(relay):
    """From Linux's struct tcp_info: bytes acknowledged and received, segments out and in."""
    counts = [
        struct.unpack_from(
            "QQII", channel.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144), 120
        )
        for channel in relay.accepted
    ]
    return sum(down + up + HEADER_BYTES * (sent + got) for down, up, sent, got in counts)


def run(folder, reconnects, label):
    defaults, photo = BrokerSettings(host="localhost"), branch(label, across=4, down=2)
    with ExitStack() as stack:
        broker = stack.enter_context(tls_broker(folder / "broker"))
        relay = stack.enter_context(closing(Relay(broker.tls_port)))
        peer = stack.enter_context(closing(Peer(broker.port, NAME)))
        link = {
            "ca": broker.ca,
            "password": "x" * 32,
            "keepalive_seconds": defaults.keepalive_seconds // SPEED,
            "heartbeat_seconds": defaults.heartbeat_seconds // SPEED,
            "longest_retry_seconds": defaults.longest_retry_seconds / SPEED,
        }
        camera = {"kind": "folder", "folder": "photos", "leaves_across": 4.4}
        node = NodeProcess(
            folder, relay.port, name=NAME, broker=link, camera=camera, data={"crops": "none"}
        )
        stack.callback(node.start().stop)
        peer.wait_for_heartbeat()
        began, before = time.monotonic(), billed(relay)
        for half_hour in range(48):
            if half_hour < 24:
                node.add_photo(f"{half_hour}.jpg", photo)
            time.sleep(max(0, began + (half_hour + 0.5) * 1800 / SPEED - time.monotonic()))
            if (half_hour + 24) * reconnects % 48 < reconnects:
                relay.drop_connections()
        time.sleep(max(0, began + 86400 / SPEED - time.monotonic()))
        day = billed(relay) - before
        heartbeats = peer.all(topics.HEARTBEAT, messages.Heartbeat)
        return {
            "month_mb": round(day * 31 / 1e6, 2),
            "day_bytes": day,
            "records": len(peer.records()),
            "record_bytes": len(messages.encode(peer.records()[-1])),
            "heartbeats": len(heartbeats) - 1,
            "reconnects": len(relay.accepted) - 1,
            "node_estimate_kb": heartbeats[-1].month_kb,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reconnects", type=int, default=2, help="a day (default: 2)")
    parser.add_argument("--leaves", choices=["leaf_spot", "healthy"], default="leaf_spot")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = run(Path(folder), options.reconnects, options.leaves)
    print(json.dumps(result))
    return int(result["month_mb"] > 3 or result["records"] != 24)


if __name__ == "__main__":
    sys.exit(main())
