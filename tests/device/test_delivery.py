"""A real node process and real Mosquitto: records reach the collector, whatever breaks."""

import socket
import time
from contextlib import closing

import numpy as np
import pytest

from leafwatch import messages, topics
from leafwatch.diagnosis import Status
from leafwatch.photos import Photo
from leafwatch_device.storage.outbox import Outbox
from tests.broker import free_port, wait_until
from tests.device.rig import Peer, Relay, leaf, moment, record, tls_broker


def backlog(node):
    with closing(Outbox(node.state)) as outbox:
        return outbox.backlog()


def test_a_photo_becomes_a_record_then_a_crop_and_its_mask(broker, peer, make_node):
    node = make_node(broker.port)
    node.add_photo("पत्ता 1.JPG", leaf("leaf_spot"))
    node.start()
    (found,) = peer.wait_for_records(1)
    assert (found.diagnosis.status, found.diagnosis.label) == (Status.DISEASED, "leaf_spot")
    assert (found.source, found.pictured, found.clock) == ("पत्ता 1.JPG", 0, "good")
    mask = Photo(wait_until(lambda: peer.picture(found.id, "mask"))).pixels()
    assert mask.shape == Photo(peer.picture(found.id, "crop")).pixels().shape
    assert set(np.unique(mask)) == {0, 1, 2}
    beat = peer.wait_for_heartbeat()
    assert (beat.model, beat.model_id) == ("demo", found.model_id)
    assert beat.disk_free_mb > 0 and beat.software
    assert node.stop() == 0
    assert (node.photos / "पत्ता 1.JPG").read_bytes() == leaf("leaf_spot")
    wait_until(lambda: not peer.all(topics.PRESENCE, messages.Presence)[-1].online)


def test_backlog_survives_a_kill_between_send_and_receipt(broker, peer, make_node):
    peer.gives_receipts = False
    node = make_node(broker.port)
    node.add_photo("a.jpg", leaf())
    node.start()
    wait_until(lambda: len(peer.copies()) >= 2, what="a repeat, as the broker's ack is no receipt")
    node.stop(kill=True)
    wait_until(lambda: not peer.all(topics.PRESENCE, messages.Presence)[-1].online, what="the will")
    assert backlog(node) == 1
    peer.gives_receipts = True
    assert node.call("run", "--once").returncode == 0
    assert (len(peer.records()), backlog(node)) == (1, 0)


def test_a_long_backlog_drains_in_order_in_small_batches_before_pictures(broker, peer, make_node):
    node = make_node(broker.port)
    node.state.mkdir()
    old = [record() for _ in range(400)]
    with closing(Outbox(node.state)) as outbox:
        for one in old:
            outbox.add(one, moment())
    node.add_photo("a.jpg", leaf("leaf_spot"))
    assert node.call("run", "--once").returncode == 0
    assert [found.id for found in peer.records()[:400]] == [one.id for one in old]
    assert max(len(payload) for _, payload in peer.heard) < 26_000
    kinds = [kind.split("/")[0] for kind, _ in peer.heard]
    assert topics.DIAGNOSES not in kinds[kinds.index(topics.PICTURE) :]


def test_receipts_still_arrive_after_the_broker_loses_its_sessions(broker, peer, make_node):
    node = make_node(broker.port, data={"crops": "all"}).start()
    peer.wait_for_heartbeat()
    broker.lose_sessions()
    node.add_photo("a.jpg", leaf())
    (found,) = peer.wait_for_records(1)
    wait_until(lambda: peer.picture(found.id, "mask"), what="pictures, which follow a receipt")


def test_a_collector_that_starts_after_the_node_still_gets_a_heartbeat(broker, make_node):
    with closing(Peer(broker.port)) as earlier:
        earlier.gives_receipts = False
        make_node(broker.port).start()
        wait_until(lambda: earlier.all(topics.DIAGNOSES, messages.Diagnoses), what="its probe")
    with closing(Peer(broker.port)) as peer:
        assert peer.wait_for_heartbeat().model == "demo"


def test_junk_from_the_broker_does_not_stop_the_node(broker, peer, make_node):
    node = make_node(broker.port).start()
    peer.wait_for_heartbeat()
    for kind in (topics.RECEIPT, topics.COMMAND, "update/offer", "other"):
        for junk in (b"", b"\xff\xfe", b'{"v":99}', b"[" * 5000, bytes(300_000)):
            peer.publish(kind, junk)
    node.add_photo("a.jpg", leaf())
    assert peer.order(messages.Resend(since=0)).ok
    assert peer.wait_for_records(1)


def test_times_under_a_jumping_clock_are_repaired_once_the_link_is_back(broker, peer, make_node):
    with closing(Relay(broker.port)) as relay:
        relay.is_cut, began = True, time.time()
        node = make_node(relay.port, broker={"longest_retry_seconds": 10})
        node.skew_clock(-9 * 86400)
        node.add_photo("slow.jpg", leaf())
        node.start().wait_for_log("slow.jpg")
        node.skew_clock(3 * 86400)
        node.add_photo("fast.jpg", leaf())
        node.wait_for_log("fast.jpg")
        relay.is_cut = False
        slow, fast = peer.wait_for_records(2)
    assert (slow.clock, fast.clock) == ("repaired", "repaired")
    assert began - 10 < slow.taken_at < fast.taken_at < time.time() + 10


def test_once_without_a_link_keeps_its_record_and_exits(make_node):
    node = make_node(free_port(), broker={"patience_seconds": 0.5})
    node.add_photo("a.jpg", leaf())
    done = node.call("run", "--once")
    assert done.returncode == 0 and "1 records wait" in done.stderr
    assert backlog(node) == 1


def test_the_data_cap_holds_back_pictures_but_not_diagnoses(broker, peer, make_node):
    node = make_node(broker.port, data={"monthly_mb": 0.001})
    node.add_photo("a.jpg", leaf("leaf_spot"))
    node.start()
    (found,) = peer.wait_for_records(1)
    assert "data cap" in peer.order(messages.SendPicture(found.id)).detail
    assert not [kind for kind, _ in peer.heard if kind.startswith(topics.PICTURE)]


def test_a_corrupt_outbox_is_set_aside_and_reported(broker, peer, make_node):
    node = make_node(broker.port)
    node.state.mkdir()
    (node.state / "outbox.sqlite").write_bytes(b"not a database" * 999)
    node.add_photo("a.jpg", leaf())
    assert node.call("run", "--once").returncode == 0
    assert len(peer.records()) == 1
    assert "set aside" in " ".join(peer.wait_for_heartbeat().problems)


def test_a_second_node_on_the_same_state_is_refused(broker, peer, make_node):
    node = make_node(broker.port).start()
    peer.wait_for_heartbeat()
    second = node.call("run")
    assert second.returncode == 1 and "already running" in second.stderr


def test_systemd_hears_ready_and_then_the_watchdog_even_offline(make_node):
    node, address = make_node(free_port()), f"leafwatch-test-{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        systemd.settimeout(60)
        node.env["NOTIFY_SOCKET"] = f"@{address}"
        node.start()
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]


@pytest.mark.parametrize("from_days", [-1, 5], ids=["right clock", "slow clock"])
def test_tls_works_even_if_the_certificate_seems_not_yet_valid(tmp_path, make_node, from_days):
    with (
        tls_broker(tmp_path / "b", from_days=from_days) as broker,
        closing(Peer(broker.port)) as peer,
    ):
        node = make_node(broker.tls_port, broker={"ca": broker.ca})
        node.add_photo("a.jpg", leaf())
        assert node.call("run", "--once").returncode == 0
        assert len(peer.records()) == 1
