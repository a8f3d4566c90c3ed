"""The connection on its own: whom it trusts, and how it notices a dead link."""

from contextlib import closing

import pytest

from leafwatch_device.clock import Clock
from leafwatch_device.settings import parse
from leafwatch_device.uplink import link as link_module
from leafwatch_device.uplink.link import Connected, Link, retry_seconds
from tests.broker import wait_until
from tests.device.rig import NAME, Relay, certificate, tls_broker


def link_to(port, **broker):
    table = {"host": "127.0.0.1", "port": port, "longest_retry_seconds": 0.2, **broker}
    link = Link(parse({"name": NAME, "broker": table}), Clock())
    link.start()
    return closing(link)


@pytest.mark.parametrize(
    ("served", "is_our_authority", "complaint"),
    [
        ({"from_days": -9, "to_days": -2}, True, "expired"),
        ({"address": "127.0.0.2"}, True, "mismatch"),
        ({"address": "127.0.0.2", "from_days": 5}, True, "mismatch"),
        ({"from_days": 5}, False, "verify failed"),
    ],
)
def test_a_bad_certificate_is_refused(tmp_path, served, is_our_authority, complaint):
    with tls_broker(tmp_path, **served) as broker:
        ca = broker.ca if is_our_authority else certificate()[0]
        with link_to(broker.tls_port, ca=ca) as link:
            assert complaint in str(wait_until(lambda: link.failure))
            assert not link.is_up


def test_nothing_is_queued_in_memory_while_offline(broker, peer):
    with closing(Relay(broker.port)) as relay:
        relay.is_cut = True
        with link_to(relay.port) as link:
            link.publish("heartbeat", b"stale")
            relay.is_cut = False
            assert link.next_event(60) == Connected()
            link.publish("heartbeat", b"fresh")
            assert wait_until(lambda: peer.heard) == [("heartbeat", b"fresh")]


def test_a_link_that_silently_swallows_everything_is_replaced(broker, monkeypatch):
    with closing(Relay(broker.port)) as relay:
        monkeypatch.setattr(link_module, "_TICK_SECONDS", 0.05)
        with link_to(relay.port) as link:
            assert link.next_event(60) == Connected()
            relay.swallows = True
            link.publish("heartbeat", b"lost")
            with monkeypatch.context() as impatient:
                impatient.setattr(link_module, "_ACKNOWLEDGE_SECONDS", 0.2)
                assert "silent" in str(wait_until(lambda: link.failure))
            relay.swallows = False
            relay.drop_connections()
            assert link.next_event(60) == Connected()


def test_retries_back_off_with_jitter_up_to_the_limit():
    for failures, longest in ((0, 1), (3, 8), (10**6, 900)):
        waits = {retry_seconds(failures, 900) for _ in range(50)}
        assert len(waits) > 40 and longest / 2 <= min(waits) <= max(waits) <= longest
