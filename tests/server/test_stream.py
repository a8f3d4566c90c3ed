import random
import socket

import pytest

from leafwatch_server.collector.stream import Stream

PING_ANSWER = b"\xd0\x00"


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        yield Stream(near), far


def test_messages_come_whole_however_the_bytes_are_cut(ends):
    stream, far = ends
    rng = random.Random(1)
    sent = [("a/पत्ता", rng.randbytes(size)) for size in (0, 1, 108, 109, 16_364, 16_365, 2**21)]
    written = Stream(None)
    for message in sent:
        written.write_message(*message)
        written.send(PING_ANSWER)
    heard, wire = [], written.unsent
    while wire:
        del wire[: far.send(wire[: rng.choice([1, 1, 2, 3, 50, 5000])])]
        heard += stream.read_messages()
    assert heard == sent
    assert stream.recv(99) == PING_ANSWER * len(sent)
    assert stream.read_messages() == []


def test_qos_1_is_acknowledged_and_a_closed_connection_is_noticed(ends):
    stream, far = ends
    far.send(b"\x3a\x07\x00\x01t\x12\x34hi")  # a duplicate, with the id 0x1234
    assert stream.read_messages() == [("t", b"hi")]
    stream.flush()
    assert far.recv(9) == b"\x40\x02\x12\x34"
    far.close()
    with pytest.raises(ConnectionError):
        stream.read_messages()
