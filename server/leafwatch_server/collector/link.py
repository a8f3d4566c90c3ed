"""The collector's connection to the broker, run on one thread that also stores what arrives."""

import logging
import queue
import select
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from leafwatch.errors import LeafwatchError
from leafwatch.watchdog import notify
from leafwatch_server.settings import Broker

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.25
_BATCH_MESSAGES = 5000
_BATCH_BYTES = 16 * 2**20
_LULL_SECONDS = 0.02
_IDLE_SECONDS = 0.05
_RETRY_SECONDS = 2


class Publish(Protocol):
    def __call__(self, topic: str, payload: bytes, qos: int = 1, retain: bool = False) -> None: ...


class _BufferedSocket:
    """Paho makes four system calls for each message; through this it makes two for hundreds."""

    def __init__(self, socket: Any) -> None:
        self._socket = socket
        self._received, self._read = b"", 0
        self.unsent = bytearray()

    def recv(self, size: int) -> bytes:
        if self._read >= len(self._received):
            self._received, self._read = self._socket.recv(2**18), 0
        start, self._read = self._read, self._read + size
        return self._received[start : self._read]

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    @property
    def has_unread(self) -> bool:
        return self._read < len(self._received)

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self._socket.send(self.unsent[: 2**16])]
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)


class _Client(Client):
    def _create_socket(self) -> Any:
        return _BufferedSocket(super()._create_socket())


class Link:
    """Hands messages over in batches, since one disk sync can cover thousands."""

    def __init__(
        self, broker: Broker, folder: Path, *, client_id: str, subscription: str, persistent: bool
    ) -> None:
        self.connected_at: float | None = None
        self.problem = "not connected yet"
        self._broker, self._subscription = broker, subscription
        self._outgoing: queue.SimpleQueue[tuple[str, bytes, int, bool]] = queue.SimpleQueue()
        self._batch: list[MQTTMessage] = []
        self._batch_bytes = 0
        self._client = client = _Client(CallbackAPIVersion.VERSION2, client_id, not persistent)
        client.max_inflight_messages_set(1000)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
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

    def run(self, handle: Callable[[list[MQTTMessage]], None], stop: threading.Event) -> None:
        """Stay connected until `stop`."""
        reported = None
        while not stop.is_set():
            notify("WATCHDOG=1")
            self.problem = "the connection was lost"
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

    def _serve(self, handle: Callable[[list[MQTTMessage]], None], stop: threading.Event) -> None:
        client = self._client
        socket: Any = client.socket()
        while client.socket() and not stop.is_set():
            self._gather(socket)
            if self._batch:
                batch, self._batch, self._batch_bytes = self._batch, [], 0
                handle(batch)
            while not self._outgoing.empty():
                client.publish(*self._outgoing.get())
            client.loop_misc()
            notify("WATCHDOG=1")
        if client.socket():
            socket.flush()
            client.disconnect()

    def _gather(self, socket: _BufferedSocket) -> None:
        """Read until the broker pauses or the batch is full."""
        client = self._client
        deadline = time.monotonic() + _BATCH_SECONDS
        while (
            client.socket()
            and len(self._batch) < _BATCH_MESSAGES
            and self._batch_bytes < _BATCH_BYTES
            and time.monotonic() < deadline
        ):
            client.loop_write()
            socket.flush()
            patience = _LULL_SECONDS if self._batch else _IDLE_SECONDS
            if not any(select.select([socket], [socket] if socket.unsent else [], [], patience)):
                return
            client.loop_read()
            while socket.has_unread and client.socket():
                client.loop_read()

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

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._batch.append(message)
        self._batch_bytes += len(message.payload)
