"""A farm for tests and benchmarks: real broker, collector and update code, with no camera."""

import functools
import io
import socket
import tomllib
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from leafwatch import __version__, messages, topics
from leafwatch.bundle import find_bundle
from leafwatch.bundle.known_answer import with_known_answer
from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg
from leafwatch.pipeline.network import encode_matrix
from leafwatch_device import settings
from leafwatch_device.clock import Clock
from leafwatch_device.updates import Frame, Updater
from leafwatch_device.uplink.link import Connected, Link
from leafwatch_server.collector.service import Collector
from leafwatch_server.commands import fleet, server
from leafwatch_server.fleet.folder import FleetFolder
from leafwatch_server.fleet.listing import listing
from leafwatch_server.fleet.rollout import records
from leafwatch_server.site import Site
from tests.broker import Mosquitto, free_port, wait_until
from tests.device.rig import Relay


def _altered(bundle, **changes):
    matrices = {role: np.load(io.BytesIO(bundle.part(role))) for role in changes}
    parts = {role: encode_matrix(change(matrices[role])) for role, change in changes.items()}
    return bundle.changed(parts)


@functools.cache
def retrained(seed=1, base="demo"):
    """What a round of corrections gives: a new head and gate that say much the same."""
    rng = np.random.default_rng(seed)

    def nudge(matrix):
        return matrix * rng.normal(1, 0.01, matrix.shape)

    bundle = _altered(find_bundle(base), head=nudge, gate=nudge)
    return with_known_answer(bundle.changed(name=f"{base}-{seed}"))


@functools.cache
def mislabelled():
    """Signed, whole and true to its own test, but with its classes in the wrong order."""
    bundle = _altered(find_bundle("demo"), head=lambda matrix: np.roll(matrix, 1, axis=0))
    return with_known_answer(bundle.changed(name="mislabelled"))


def failing_its_test():
    return retrained().changed({"known_features": bytes(len(retrained().part("known_features")))})


def enlarged(size):
    """With a part that no node has and that does not compress."""
    return retrained().changed({"ballast": np.random.default_rng(0).bytes(size)})


@functools.cache
def frames():
    labels = "healthy", "rust", "blight", "leaf_spot"
    drawings = [draw_leaf(seed, label, 0.8, side=384) for seed, label in enumerate(labels, 1)]
    return [Frame(encode_jpeg(drawing.pixels)) for drawing in drawings]


def printed(main, *arguments):
    with redirect_stdout(io.StringIO()) as output:
        main([str(argument) for argument in arguments])
    return output.getvalue()


class Farm(ExitStack):
    """What `server init` makes, with Mosquitto and the collector run from it."""

    def __init__(self, folder, *options):
        super().__init__()
        self.folder, self.port = Path(folder), free_port()
        self.data = self.folder / "data"
        self.files = FleetFolder(self.data)
        ports = "--broker-port", self.port, "--local-port", free_port()
        self.told = printed(
            server.main, "init", "--data", self.data, "--host", "127.0.0.1", *ports, *options
        )
        self.site = self.enter_context(Site.open(self.data))
        self.nodes = []
        self._collecting = ExitStack()

    def start_broker(self):
        port = self.site.settings.broker.port
        broker = Mosquitto(self.folder / "log", port=port, config=self.files.mosquitto)
        self.broker = self.enter_context(broker)
        self.push(self._collecting)

    def start_collector(self):
        collector = self._collecting.enter_context(Collector(self.site))
        wait_until(lambda: not collector.problem, what="the collector")

    def stop_collector(self):
        self._collecting.close()

    def fleet(self, command, *arguments):
        return printed(fleet.main, command, *arguments, "--data", self.data)

    def enrol(self, name, *, block="North", crop="demo"):
        self.fleet("enroll", name, "--block", block, "--crop", crop)
        return self.data / "nodes" / f"{name}.toml"

    def node(self, name, *, block="North", crop="demo", online=True, **options):
        node = Node(self.enrol(name, block=block, crop=crop), self.folder / name, **options)
        self.callback(node.stop)
        self.nodes.append(node)
        if online:
            node.start()
            self.until(lambda: node.link.is_up and not node.link.is_busy, f"{name} to connect")
        return node

    def roll_out(self, bundle, *options):
        bundle.write(self.folder / "new.leafwatch")
        # Processor times on a loaded machine say little about a model.
        return self.fleet("rollout", self.folder / "new.leafwatch", "--max-slowdown", 50, *options)

    def rollout(self, number=None):
        with self.site.database.reading() as db:
            return records.find_rollout(db, number)

    def targets(self, number=None):
        with self.site.database.reading() as db:
            targets = records.targets_of(db, records.find_rollout(db, number))
        return {target.node: target for target in targets}

    def stages(self, number=None):
        return {name: target.stage for name, target in self.targets(number).items()}

    def until(self, condition, what="the condition"):
        """Keep the nodes working until `condition()` holds."""

        def worked():
            for node in self.nodes:
                node.work()
            return condition()

        return wait_until(worked, 240, what)

    def listed(self):
        with self.site.database.reading() as db:
            return {node.node: node for node in listing(db)}

    def until_reported(self):
        self.until(lambda: all(node.model for node in self.listed().values()), "heartbeats")

    def until_state(self, state):
        self.until(lambda: self.rollout().state == state, f"the rollout to be {state}")

    def client(self, name, **options):
        """A plain MQTT client with an enrolled node's login."""
        broker = tomllib.loads((self.data / "nodes" / f"{name}.toml").read_text())["broker"]
        return self.log_in(name, broker["password"], **options)

    def log_in(self, user, password, **options):
        return self.enter_context(Plain(self.port, user, password, self.files.authority, **options))

    def as_collector(self):
        broker = self.site.settings.broker
        return self.enter_context(Plain(broker.port, broker.user, broker.password, None))


class Plain:
    """An MQTT client that keeps what it hears."""

    def __init__(self, port, user, password, authority, client_id=""):
        self.heard, self.answer, self.is_dropped, self._subscribed = [], None, False, 0
        client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        if authority:
            client.tls_set(str(authority))
        client.username_pw_set(user, password)
        client.on_connect = lambda *got: setattr(self, "answer", str(got[3]))
        client.on_disconnect = lambda *_: setattr(self, "is_dropped", True)
        client.on_subscribe = lambda *_: setattr(self, "_subscribed", self._subscribed + 1)
        client.on_message = lambda *got: self.heard.append((got[2].topic, got[2].payload))
        client.connect("127.0.0.1", port)
        client.loop_start()
        self._client = client
        wait_until(lambda: self.answer or self.is_dropped, what="the broker's answer")

    def listen(self, topic):
        before = self._subscribed
        self._client.subscribe(topic, 1)
        wait_until(lambda: self._subscribed > before, what="the subscription")
        return self

    def say(self, topic, payload):
        self._client.publish(topic, payload, 1).wait_for_publish(60)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._client.disconnect()
        self._client.loop_stop()


class Node:
    """The daemon's own link and updater, on an enrolment file, with drawn leaves for frames."""

    def __init__(
        self,
        file,
        folder,
        *,
        port=None,
        frame_count=4,
        retry_seconds=20,
        board="",
        software=__version__,
    ):
        tables = settings.read_tables(file)
        tables["broker"] |= {"longest_retry_seconds": 1} | ({"port": port} if port else {})
        self.settings = settings.parse(tables)
        self.name, self.folder = self.settings.name, Path(folder)
        self.frame_count, self.board, self.software = frame_count, board, software
        self.allowance, self.retry_seconds = 10**9, retry_seconds
        self.accepts = lambda kind, payload: True
        self.received, self.models_run = [], []
        self.link = self.updater = self._model = None

    def start(self):
        self.link = Link(self.settings, Clock())
        self.updater = Updater(
            folder=self.folder,
            node=self.name,
            public_key=self.settings.updates.public_key,
            model=self.settings.model,
            publish=functools.partial(self.link.publish, qos=0),
            allowance=lambda: self.allowance,
            recent_frames=lambda count: frames()[: self.frame_count],
            retry_seconds=self.retry_seconds,
        )
        self.link.start()

    def stop(self):
        if self.link:
            self.link.close()
            self.updater.close()
        self.link = None

    @property
    def model_id(self):
        return self.models_run[-1]

    def work(self):
        if not self.link:
            return
        beat = False
        while event := self.link.next_event(0):
            if isinstance(event, Connected):
                beat = True
                self.updater.connected()
            elif event.kind.startswith("update/") and self.accepts(event.kind, event.payload):
                self.received.append((event.kind, event.payload))
                self.updater.receive(event.kind, event.payload)
        self.updater.tick()
        if self.updater.model != self._model:
            beat, self._model = True, self.updater.model
            self._manifest = (bundle := find_bundle(self._model)).manifest
            self.models_run.append(bundle.id)
        if beat:
            heartbeat = messages.Heartbeat(
                software=self.software,
                model=self._manifest.name,
                model_id=self.model_id,
                crop=self._manifest.crop,
                hardware_id=self.board,
            )
            self.link.publish(topics.HEARTBEAT, messages.encode(heartbeat))

    @property
    def chunk_bytes(self):
        """Each chunk counts once, since on a slow machine a node may ask twice."""
        return sum(len(payload) for kind, payload in dict(self.received).items() if "chunk" in kind)


class MeteredRelay(Relay):
    """Counts what a carrier would, and breaks the link after each `lifetime()` bytes."""

    _SEGMENT, _HEADERS = 1348, 52

    def __init__(self, target_port, lifetime=lambda: float("inf")):
        self.billed = self.cuts = 0
        self._lifetime, self._left = lifetime, lifetime()
        super().__init__(target_port)

    def renew(self, lifetime):
        self._lifetime, self._left = lifetime, lifetime()

    def _carry(self, source, sink):
        with suppress(OSError):
            while content := source.recv(self._SEGMENT):
                # Each segment's TCP and IP headers, and an acknowledgement of its own.
                self.billed += len(content) + 2 * self._HEADERS
                self._left -= len(content)
                if self._left < 0:
                    self._left, self.cuts = self._lifetime(), self.cuts + 1
                    break
                sink.sendall(content)
        for channel in (source, sink):
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
        if source in self.accepted:
            self.accepted.remove(source)
        source.close()
