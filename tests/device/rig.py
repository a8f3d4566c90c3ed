"""Real node processes, and the hardware and peers around them, for tests and benchmarks."""

import datetime
import functools
import ipaddress
import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from leafwatch import messages, topics
from leafwatch.diagnosis import Diagnosis, Region, Status
from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg
from leafwatch_device.clock import Clock, Moment
from tests.broker import Mosquitto, free_port, wait_until

FAKES = Path(__file__).with_name("fakes")
NAME = "tree-1"
SMALL = {"width": 384, "height": 384}
DARK = encode_jpeg(np.full((384, 384, 3), 5, np.uint8))

# The node's own command, on a wall clock that is off by the seconds in a file.
_SKEWED = """
import pathlib, sys, time
from leafwatch.cli import main
from leafwatch_device.clock import Clock
skew = pathlib.Path(sys.argv.pop(1))
Clock.wall = lambda self: time.time() + float(skew.read_text())
Clock.is_trusted = lambda self: False
sys.exit(main())
"""


@functools.cache
def leaf(label="healthy", seed=1, side=384):
    return encode_jpeg(draw_leaf(seed, label, 0.8, side=side).pixels)


@functools.cache
def branch(label, across, down, side=384):
    """A frame with many leaves, side by side."""
    leaves = [draw_leaf(seed, label, 0.8, side=side).pixels for seed in range(across * down)]
    return encode_jpeg(np.vstack([np.hstack(leaves[row::down]) for row in range(down)]))


def record(status=Status.HEALTHY, *, taken_at=1.8e9, label="healthy", box=(0, 0, 100, 100)):
    region = Region(box=box, status=status, label=label, confidence=0.9)
    diagnosis = Diagnosis(status=status, label=label, width=900, height=900, regions=(region,))
    return messages.Record(
        id=secrets.token_hex(16), taken_at=taken_at, model="m", model_id="0", diagnosis=diagnosis
    )


def moment(uptime=1.0, boot="boot"):
    return Moment(1.8e9, boot, uptime, trusted=True)


class SetClock(Clock):
    """Stands still until it is moved."""

    def __init__(self, wall=1.8e9):
        super().__init__()
        self.wall_seconds, self.uptime_seconds = wall, 1000.0

    def advance(self, seconds):
        self.wall_seconds += seconds
        self.uptime_seconds += seconds

    def wall(self):
        return self.wall_seconds

    def uptime(self):
        return self.uptime_seconds

    def is_trusted(self):
        return False


def toml(tables):
    def lines(table):
        for key, value in table.items():
            if isinstance(value, dict):
                value = "{" + ", ".join(lines(value)) + "}"
            else:
                value = json.dumps(value, ensure_ascii=False)
            yield f"{key} = {value}"

    return "\n".join(lines(tables))


class NodeProcess:
    """`leafwatch node` on a watched folder, unless the camera table says otherwise."""

    def __init__(self, folder, port, *, name=NAME, model="demo", **tables):
        self.folder = Path(folder)
        self.photos, self.state = self.folder / "photos", self.folder / "state"
        self.photos.mkdir(parents=True, exist_ok=True)
        self.config, self.log = self.folder / "node.toml", self.folder / "node.log"
        self.env = {
            **os.environ,
            "PATH": f"{FAKES}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(FAKES),
        }
        self.process, self._skew = None, None
        tables["broker"] = {
            "host": "127.0.0.1",
            "port": port,
            "longest_retry_seconds": 1,
            **tables.get("broker", {}),
        }
        tables["schedule"] = {
            "interval_seconds": 0.2,
            "hours": "always",
            **tables.get("schedule", {}),
        }
        tables.setdefault("camera", {"kind": "folder", "folder": "photos"})
        self.config.write_text(toml({"name": name, "model": model, "state": "state", **tables}))

    def add_photo(self, name, content):
        draft = self.photos / ".draft"
        draft.write_bytes(content)
        draft.rename(self.photos / name)

    def skew_clock(self, seconds):
        """Call this once before `start`; later calls make the running node's clock jump."""
        self._skew = self.folder / "skew"
        self._skew.with_suffix(".new").write_text(str(seconds))
        self._skew.with_suffix(".new").rename(self._skew)

    def command(self, *arguments):
        program = ["-c", _SKEWED, self._skew] if self._skew else ["-m", "leafwatch"]
        return [sys.executable, *program, "node", *arguments, "--config", self.config]

    def call(self, *arguments):
        command = self.command(*arguments)
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=240)

    def start(self, *arguments):
        with open(self.log, "ab") as log:
            command = self.command(*(arguments or ["run"]))
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        return self

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.log.read_text().count(text) >= count, what=f"{text} in {self.log}")

    def stop(self, *, kill=False):
        if self.process:
            self.process.kill() if kill else self.process.terminate()
            return self.process.wait(60)
        return None


class Sensor:
    """Directs the fake picamera2. Each opening sees the next scene: a JPEG, "hang" or "crash"."""

    def __init__(self, folder, *scenes, **quirks):
        self.folder = Path(folder) / "sensor"
        self.folder.mkdir(parents=True, exist_ok=True)
        staged = []
        for index, scene in enumerate(scenes or [leaf()]):
            if isinstance(scene, bytes):
                (self.folder / f"{index}.jpg").write_bytes(scene)
                scene = str(self.folder / f"{index}.jpg")
            staged.append(scene)
        (self.folder / "stage.json").write_text(json.dumps({"scenes": staged, **quirks}))
        self.env = {"FAKE_SENSOR": str(self.folder), "PYTHONPATH": str(FAKES)}

    def events(self, kind):
        path = self.folder / "events.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]


class Peer:
    """The collector's side of the wire: it keeps what comes, and gives receipts while told to."""

    def __init__(self, port, name=NAME):
        self.name, self.gives_receipts = name, True
        self.heard = []
        subscribed = threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe(topics.up(name, "#"), qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._on_message
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(60)

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def _on_message(self, client, userdata, message):
        kind = topics.split(message.topic)[1]
        answers = self.gives_receipts
        self.heard.append((kind, message.payload))
        if answers and kind.startswith((topics.DIAGNOSES, topics.PICTURE)):
            digest = messages.digest(message.topic, message.payload)
            receipt = messages.Receipt(stored=[digest], now=time.time())
            self.publish(topics.RECEIPT, messages.encode(receipt), qos=0)

    def publish(self, kind, payload, qos=1):
        self._client.publish(topics.down(self.name, kind), payload, qos)

    def all(self, kind, message_type):
        return [messages.decode(payload, message_type) for k, payload in self.heard if k == kind]

    def copies(self):
        batches = self.all(topics.DIAGNOSES, messages.Diagnoses)
        return [messages.decode(raw, messages.Record) for b in batches for raw in b.records]

    def records(self):
        return list({record.id: record for record in self.copies()}.values())

    def wait_for_records(self, count):
        wait_until(lambda: len(self.records()) >= count, what=f"{count} records")
        return self.records()

    def wait_for_heartbeat(self, condition=lambda beat: True):
        def found():
            return next(filter(condition, self.all(topics.HEARTBEAT, messages.Heartbeat)), None)

        return wait_until(found, what="a heartbeat")

    def picture(self, record_id, kind):
        """None until it is whole."""
        prefix = f"{topics.PICTURE}/{record_id}/{kind}/"
        pieces = {k: payload for k, payload in list(self.heard) if k.startswith(prefix)}
        count = int(next(iter(pieces), "1").rpartition("/")[2])
        if len(pieces) < count:
            return None
        return b"".join(pieces[f"{prefix}{index}/{count}"] for index in range(count))

    def order(self, action, command_id=None):
        """Send a command, and wait for a new answer to it."""
        command = messages.Command(id=command_id or secrets.token_hex(16), action=action)

        def answers():
            return [
                o for o in self.all(topics.OUTCOME, messages.Outcome) if o.command == command.id
            ]

        before = len(answers())
        self.publish(topics.COMMAND, messages.encode(command))
        return wait_until(lambda: answers()[before:], what="an outcome")[0]


class Relay:
    """The cellular link: a TCP relay on loopback that can be cut, or swallow what it carries."""

    def __init__(self, target_port):
        self.target_port, self.is_cut, self.swallows = target_port, False, False
        self.accepted = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1360)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_connections(self):
        for channel in self.accepted:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.drop_connections()
        for channel in (self._listener, *self.accepted):
            channel.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.socket()
                if self.is_cut or far.connect_ex(("127.0.0.1", self.target_port)):
                    near.close()
                    far.close()
                    continue
                self.accepted.append(near)
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while content := source.recv(65536):
                if not self.swallows:
                    sink.sendall(content)
        for channel in (source, sink):
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)


def certificate(from_days=-1, to_days=365, address="127.0.0.1"):
    """A self-signed certificate and its key, as PEM text."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test broker")
    now = datetime.datetime.now(datetime.UTC)
    start, end = (now + datetime.timedelta(days) for days in (from_days, to_days))
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
        .add_extension(host, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return signed.public_bytes(pem).decode(), secret.decode()


def tls_broker(folder, **validity):
    """Mosquitto with a second listener, `tls_port`, whose certificate is `ca`."""
    broker = Mosquitto(folder)
    broker.tls_port = free_port()
    broker.ca, key = certificate(**validity)
    (broker.folder / "cert.pem").write_text(broker.ca)
    (broker.folder / "key.pem").write_text(key)
    with open(broker.config, "a") as config:
        print(f"listener {broker.tls_port} 127.0.0.1", file=config)
        print(f"certfile {broker.folder}/cert.pem\nkeyfile {broker.folder}/key.pem", file=config)
    return broker
