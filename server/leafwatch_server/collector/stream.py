"""A layer under paho that carries the bulk of the traffic itself.

Paho spends more on each message than the database does. So incoming messages and outgoing QoS 0
ones are framed here, in MQTT 3.1.1; paho keeps the session, TLS, keepalive and outgoing QoS 1.
"""

import ssl
from contextlib import suppress
from typing import Any

_PUBLISH, _PUBACK = 0x30, b"\x40\x02"
_NOT_NOW = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class Stream:
    """To paho, a socket on which no message ever arrives."""

    def __init__(self, socket: Any) -> None:
        self._socket = socket
        self._incoming = bytearray()
        self.for_paho = bytearray()
        self.unsent = bytearray()

    def read_messages(self) -> list[tuple[str, bytes]]:
        """Read once, acknowledge, and give the topic and payload of each message now whole."""
        try:
            if not (data := self._socket.recv(2**18)):
                raise ConnectionError("the connection was lost")
        except _NOT_NOW:
            return []
        buffer, start, messages = self._incoming, 0, []
        buffer += data
        while bounds := _body(buffer, start):
            body, end = bounds
            if buffer[start] & 0xF0 == _PUBLISH:
                payload = body + 2 + (buffer[body] << 8 | buffer[body + 1])
                topic = buffer[body + 2 : payload].decode(errors="replace")
                if buffer[start] & 0x06:  # QoS 1, the most that is subscribed to: an id follows
                    self.unsent += _PUBACK + buffer[payload : payload + 2]
                    payload += 2
                messages.append((topic, bytes(buffer[payload:end])))
            else:
                self.for_paho += buffer[start:end]
            start = end
        del buffer[:start]
        return messages

    def write_message(self, topic: str, payload: bytes) -> None:
        """At QoS 0, and not retained."""
        name = topic.encode()
        size, header = 2 + len(name) + len(payload), [_PUBLISH]
        while size > 0x7F:
            header.append(size & 0x7F | 0x80)
            size >>= 7
        self.unsent += bytes([*header, size]) + len(name).to_bytes(2) + name + payload

    def flush(self) -> None:
        with suppress(*_NOT_NOW):
            while self.unsent:
                del self.unsent[: self._socket.send(self.unsent[: 2**16])]

    def recv(self, size: int) -> bytes:
        if not self.for_paho:
            raise BlockingIOError
        data = bytes(self.for_paho[:size])
        del self.for_paho[:size]
        return data

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def close(self) -> None:
        with suppress(OSError):
            self.flush()
        self._socket.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)


def _body(buffer: bytearray, start: int) -> tuple[int, int] | None:
    """Where the body of the packet at `start` begins and ends, if all of it has come."""
    size, at = 0, start + 1
    for shift in (0, 7, 14, 21):
        if at >= len(buffer):
            return None
        size |= (buffer[at] & 0x7F) << shift
        at += 1
        if buffer[at - 1] < 0x80:
            return (at, at + size) if at + size <= len(buffer) else None
    raise ConnectionError("what answers there does not speak MQTT")
