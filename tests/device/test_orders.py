"""Commands from the collector, to a real node process."""

import pytest

from leafwatch import messages, topics
from leafwatch.messages import Capture, Configure, Resend, SendPicture
from leafwatch.photos import Photo
from leafwatch_device.overrides import Configuration
from tests.broker import free_port, wait_until
from tests.device.rig import Sensor, leaf


@pytest.fixture
def node(broker, peer, make_node, tmp_path):
    """It has taken one frame, and will take no other by itself."""
    camera = {"width": 768, "height": 768, "leaves_across": 1}
    node = make_node(broker.port, camera=camera, schedule={"interval_seconds": 3600})
    node.env |= Sensor(tmp_path, leaf(seed=1), leaf(seed=2)).env
    node.start()
    peer.wait_for_records(1)
    return node


def test_a_repeated_capture_command_is_answered_again_but_done_once(node, peer):
    first = peer.order(Capture(), "a" * 32)
    assert first.ok and len(peer.wait_for_records(2)) == 2
    node.stop(kill=True)
    node.start()
    peer.wait_for_records(3)
    assert peer.order(Capture(), "a" * 32) == first
    assert node.log.read_text().count("frame:") == 3


def test_the_full_picture_comes_on_request_in_small_chunks(node, peer):
    wanted = peer.records()[0].id
    assert peer.order(SendPicture(wanted)).ok
    assert Photo(wait_until(lambda: peer.picture(wanted, "full"))).width == 768
    sizes = [len(payload) for kind, payload in peer.heard if "/full/" in kind]
    assert len(sizes) > 1 and max(sizes) == messages.PICTURE_CHUNK_BYTES
    assert "no longer" in peer.order(SendPicture("0" * 32)).detail


def test_a_restored_collector_gets_receipted_records_again(node, peer):
    wait_until(lambda: peer.picture(peer.records()[0].id, "mask"))
    before = len(peer.copies())
    assert peer.order(Resend(since=0)).detail.startswith("1 records")
    wait_until(lambda: len(peer.copies()) > before)


def test_new_settings_take_effect_and_outlast_a_restart(node, peer):
    assert peer.order(Configure({"broker": {"heartbeat_seconds": 777}})).ok
    peer.wait_for_heartbeat(lambda beat: beat.next_heartbeat_seconds == 777)
    assert Configuration.load(node.config).settings.broker.heartbeat_seconds == 777


def test_a_command_that_arrives_during_a_trial_waits_for_it(node, peer):
    peer.gives_receipts = False
    for letter, megabytes in (("a", 7), ("b", 9)):
        command = messages.Command(
            id=letter * 32, action=Configure({"data": {"monthly_mb": megabytes}})
        )
        peer.publish(topics.COMMAND, messages.encode(command))
        node.wait_for_log("connected", 2)
    peer.gives_receipts = True
    wait_until(lambda: sum(o.ok for o in peer.all(topics.OUTCOME, messages.Outcome)) >= 2)
    assert Configuration.load(node.config).settings.data.monthly_mb == 9


def test_a_change_that_cuts_the_link_reverts_itself(node, peer, broker):
    outcome = peer.order(Configure({"broker": {"port": free_port(), "patience_seconds": 1}}))
    assert not outcome.ok and "old ones are back" in outcome.detail
    assert peer.order(Capture()).ok
    assert Configuration.load(node.config).settings.broker.port == broker.port


def test_bad_commands_are_refused_with_the_reason(node, peer):
    assert "interval_seconds" in peer.order(Configure({"schedule": {"interval": 5}})).detail
    assert "node itself" in peer.order(Configure({"updates": {"public_key": "x"}})).detail
    peer.publish(topics.COMMAND, b'{"v":1,"id":"%s","action":{"type":"dance"}}' % (b"b" * 32))
    wait_until(lambda: any("dance" in o.detail for o in peer.all(topics.OUTCOME, messages.Outcome)))
