"""The node's one MQTT connection, kept up by a thread of its own."""

import logging
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from leafwatch import messages, topics
from leafwatch.messages import Presence
from leafwatch_device.clock import TOLERANCE_SECONDS, Clock
from leafwatch_device.settings import Settings

_CONNECT_SECONDS = 60
_ACKNOWLEDGE_SECONDS = 120
"""A chunk crosses the slowest GPRS link in this time, so longer silence means a dead link."""
_STEADY_SECONDS = 30
_TICK_SECONDS = 10
_MOST_EVENTS = 1000

# OpenSSL's numbers, for which Python has no names.
_NOT_YET_VALID, _EXPIRED, _NO_CHECK_TIME = 9, 10, 0x200000

# What the carrier bills beyond topic and payload, with TLS, TCP and IP headers.
_CONNECTION_BYTES, _PING_BYTES, _MESSAGE_BYTES, _HEADER_SHARE = 6000, 210, 220, 0.08

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Connected:
    """The link is up and subscribed; whatever was in flight before is gone."""


@dataclass(frozen=True)
class Received:
    kind: str
    payload: bytes
    uptime: float


def retry_seconds(failures: int, longest: float) -> float:
    """Doubling, with jitter so that a fleet does not come back all at once."""
    return min(longest, 2.0 ** min(failures, 30)) * random.uniform(0.5, 1)


class Link:
    """Each connection gets a new paho client, whose unbounded queue so never outlives it.

    Callbacks only queue events: an exception in one would silently kill paho's thread.
    """

    def __init__(self, settings: Settings, clock: Clock, *, visitor: bool = False) -> None:
        """A `visitor` has no lasting session and no last will."""
        self._name, self._broker, self._clock = settings.name, settings.broker, clock
        self._visitor = visitor
        self.failure: Exception | None = None
        """Why the last attempt to connect failed."""
        self._events: SimpleQueue[Connected | Received] = SimpleQueue()
        self._client: Client | None = None
        self._closing, self._ended = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self._unacknowledged = 0
        self._progress_at = 0.0
        self._spent = 0.0
        self._check_dates = True
        self._thread = threading.Thread(target=self._keep_up, name="link", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """Let what was published leave, briefly, then part without triggering the last will."""
        deadline = time.monotonic() + 2
        while self.is_busy and time.monotonic() < deadline:
            time.sleep(0.02)
        self._closing.set()
        if client := self._client:
            client.disconnect()
            self._ended.wait(1)
        self._ended.set()

    @property
    def is_alive(self) -> bool:
        """Whether it is up, or still trying."""
        return self._thread.is_alive()

    @property
    def is_up(self) -> bool:
        return self._client is not None

    @property
    def is_busy(self) -> bool:
        """Whether something published has yet to reach the broker."""
        return self.is_up and self._unacknowledged > 0

    def publish(self, kind: str, payload: bytes, *, qos: int = 1, retain: bool = False) -> None:
        """Send under the node's `up` topic. Offline this does nothing: the sender must repeat."""
        with self._lock:
            if not (client := self._client):
                return
            if not self._unacknowledged:
                self._progress_at = time.monotonic()
            self._unacknowledged += 1
        topic = topics.up(self._name, kind)
        self._spend(_billed(topic, payload))
        client.publish(topic, payload, qos=qos, retain=retain)

    def next_event(self, seconds: float) -> Connected | Received | None:
        try:
            return self._events.get(timeout=max(0, seconds))
        except Empty:
            return None

    def take_spent_bytes(self) -> int:
        """An estimate of the traffic since the last call."""
        with self._lock:
            spent, self._spent = self._spent, 0
        return round(spent)

    def _spend(self, count: float) -> None:
        with self._lock:
            self._spent += count

    def _keep_up(self) -> None:
        failures = 0
        while not self._closing.is_set():
            try:
                steady = self._connection() >= _STEADY_SECONDS
            except Exception as error:  # whatever it was, a node must keep trying
                steady = False
                if self._blames_clock(error) and self._check_dates:
                    log.warning("the clock makes the broker's certificate seem out of date")
                    self._check_dates = False
                    continue
                if str(error) != str(self.failure):
                    log.warning("no link to %s:%d: %s", *self._broker.address, error)
                self.failure = error
            self._check_dates = True
            failures = 0 if steady else failures + 1
            self._closing.wait(retry_seconds(failures - 1, self._broker.longest_retry_seconds))

    def _blames_clock(self, error: Exception) -> bool:
        """A slow clock must not lock the node out. A certificate that truly expired does."""
        if not isinstance(error, ssl.SSLCertVerificationError):
            return False
        is_ahead = self._clock.error_seconds() > TOLERANCE_SECONDS
        return error.verify_code == _NOT_YET_VALID or (error.verify_code == _EXPIRED and is_ahead)

    def _connection(self) -> float:
        """Connect, stay for as long as the link works, and return how long that was."""
        self._ended = ended = threading.Event()
        refusals: list[str] = []
        client = self._new_client(ended, refusals.append)
        client.connect(*self._broker.address, keepalive=self._broker.keepalive_seconds)
        self._spend(_CONNECTION_BYTES if self._broker.encrypted else 0)
        began = self._progress_at = time.monotonic()
        client.loop_start()
        try:
            while not (self._closing.is_set() or ended.wait(_TICK_SECONDS)):
                self._spend(_PING_BYTES * _TICK_SECONDS / self._broker.keepalive_seconds)
                waiting = self._unacknowledged or not self.is_up
                if waiting and time.monotonic() - self._progress_at > _ACKNOWLEDGE_SECONDS:
                    raise TimeoutError("the broker has gone silent")
        finally:
            with self._lock:
                was_up, self._client, self._unacknowledged = self.is_up, None, 0
            client.on_subscribe = client.on_publish = None
            # loop_stop() would wait for acknowledgements that a dead link never brings.
            if isinstance(channel := client.socket(), socket.socket):
                with suppress(OSError):
                    socket.socket.shutdown(channel, socket.SHUT_RDWR)
            client.loop_stop()
        if refusals:
            raise PermissionError(f"the broker refused this node: {refusals[0]}")
        if not was_up:
            raise ConnectionError("the broker closed the connection")
        if not self._closing.is_set():
            log.warning("the link was lost")
        return time.monotonic() - began

    def _new_client(self, ended: threading.Event, refused: Callable[[str], None]) -> Client:
        broker = self._broker
        client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=f"{self._name}~check" if self._visitor else self._name,
            clean_session=self._visitor,  # the broker holds commands for a node that sleeps
            reconnect_on_failure=False,
        )
        client.connect_timeout = _CONNECT_SECONDS
        if broker.encrypted:
            context = ssl.create_default_context(cadata=broker.ca)
            if not self._check_dates:
                context.verify_flags |= _NO_CHECK_TIME
            client.tls_set_context(context)
        if broker.username or broker.password:
            client.username_pw_set(broker.username or self._name, broker.password)
        if not self._visitor:
            will = messages.encode(Presence(online=False))
            client.will_set(topics.up(self._name, topics.PRESENCE), will, qos=1, retain=True)

        def on_connect(_: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
            if reason.is_failure:
                refused(str(reason))
            else:  # every time, as the broker may have lost its sessions
                client.subscribe(topics.down(self._name, "#"), qos=1)

        def on_subscribe(
            _: Client, __: Any, ___: int, reasons: list[ReasonCode], ____: Any
        ) -> None:
            if reasons[0].is_failure:
                refused("it may not subscribe")
                ended.set()
            else:
                log.info("connected to %s:%d", *broker.address)
                self._client, self.failure = client, None
                self._events.put(Connected())

        client.on_connect, client.on_subscribe = on_connect, on_subscribe
        client.on_message, client.on_publish = self._on_message, self._on_acknowledged
        client.on_disconnect = lambda *_: ended.set()
        return client

    def _on_acknowledged(self, *_: object) -> None:
        with self._lock:
            self._unacknowledged = max(0, self._unacknowledged - 1)
            self._progress_at = time.monotonic()

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._progress_at = time.monotonic()
        with suppress(UnicodeDecodeError):
            topic, payload = message.topic, bytes(message.payload)
            self._spend(_billed(topic, payload))
            # Senders repeat what goes unanswered, so a flood can be dropped.
            if len(payload) <= messages.MAX_MESSAGE_BYTES and self._events.qsize() < _MOST_EVENTS:
                self._events.put(Received(topics.split(topic)[1], payload, self._clock.uptime()))


def _billed(topic: str, payload: bytes) -> float:
    return _MESSAGE_BYTES + len(topic) + len(payload) * (1 + _HEADER_SHARE)
