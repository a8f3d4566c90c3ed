"""The collector's connection to the broker, run on one thread that also stores what arrives."""

import gc
import logging
import queue
import select
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from leafwatch.errors import LeafwatchError
from leafwatch.watchdog import notify
from leafwatch_server.collector.stream import Stream
from leafwatch_server.settings import Broker

log = logging.getLogger(__name__)

Received = list[tuple[str, bytes]]
"""Topics and payloads."""

_BATCH_SECONDS = 0.25
_BATCH_MESSAGES = 5000
_BATCH_BYTES = 16 * 2**20
_LULL_SECONDS = 0.02
_IDLE_SECONDS = 0.05
_RETRY_SECONDS = 2


class Publish(Protocol):
    def __call__(self, topic: str, payload: bytes, qos: int = 1, retain: bool = False) -> None: ...


class _Client(Client):
    def _create_socket(self) -> Any:
        return Stream(super()._create_socket())


class Link:
    """Hands messages over in batches, since one disk sync can cover thousands."""

    def __init__(
        self, broker: Broker, folder: Path, *, client_id: str, subscription: str, persistent: bool
    ) -> None:
        self.connected_at: float | None = None
        self.problem = "not connected yet"
        self._broker, self._subscription = broker, subscription
        self._outgoing: queue.SimpleQueue[tuple[str, bytes, int, bool]] = queue.SimpleQueue()
        self._client = client = _Client(CallbackAPIVersion.VERSION2, client_id, not persistent)
        client.max_inflight_messages_set(1000)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        if broker.user:
            client.username_pw_set(broker.user, broker.password)
        if broker.tls or broker.ca_file:
            try:
                client.tls_set(str(folder / broker.ca_file) if broker.ca_file else None)
            except OSError as error:
                raise LeafwatchError(f"cannot use broker.ca_file: {error}") from error

    def publish(self, topic: str, payload: bytes, qos: int = 1, retain: bool = False) -> None:
        """From any thread."""
        self._outgoing.put((topic, payload, qos, retain))

    def run(self, handle: Callable[[Received], None], stop: threading.Event) -> None:
        """Stay connected until `stop`."""
        reported = None
        while not stop.is_set():
            notify("WATCHDOG=1")
            self.problem = "it does not answer"
            try:
                self._client.connect(self._broker.host, self._broker.port)
                self._serve(handle, stop)
            except (OSError, UnicodeError) as error:
                self.problem = str(error)
            if not stop.is_set() and (self.connected_at or self.problem != reported):
                where = f"{self._broker.host}:{self._broker.port}"
                log.warning("No broker at %s (%s); trying again", where, self.problem)
            reported, self.connected_at = self.problem, None
            stop.wait(_RETRY_SECONDS)

    def _serve(self, handle: Callable[[Received], None], stop: threading.Event) -> None:
        client = self._client
        stream: Any = client.socket()
        while client.socket() and not stop.is_set():
            if batch := self._gather(stream):
                # A batch is many short-lived objects, and searching them for cycles is wasted.
                gc.disable()
                try:
                    handle(batch)
                finally:
                    gc.enable()
            while self.connected_at and not self._outgoing.empty():
                topic, payload, qos, retain = self._outgoing.get()
                if qos or retain:
                    client.publish(topic, payload, qos, retain)
                else:
                    stream.write_message(topic, payload)
            client.loop_misc()
            notify("WATCHDOG=1")
        client.disconnect()

    def _gather(self, stream: Stream) -> Received:
        """Read until the broker pauses or the batch is full."""
        client, deadline = self._client, time.monotonic() + _BATCH_SECONDS
        batch: Received = []
        size = 0
        while client.socket() and len(batch) < _BATCH_MESSAGES and size < _BATCH_BYTES:
            stream.flush()
            patience = _LULL_SECONDS if batch else _IDLE_SECONDS
            ready = select.select([stream], [stream] if stream.unsent else [], [], patience)
            if not any(ready) or time.monotonic() > deadline:
                break
            batch += (messages := stream.read_messages())
            size += sum(len(payload) for _, payload in messages)
            while stream.for_paho and client.socket():
                client.loop_read()
                client.loop_write()
        return batch

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self.problem = f"it refused the collector: {reason}"
        else:
            client.subscribe(self._subscription, qos=1)

    def _on_subscribe(self, _: Client, __: Any, ___: int, got: list[ReasonCode], ____: Any) -> None:
        if got[0].is_failure:
            self.problem = f"it refused the subscription to {self._subscription}"
            self._client.disconnect()
        else:
            self.connected_at = time.time()
            log.info("Connected to the broker at %s:%s", self._broker.host, self._broker.port)
