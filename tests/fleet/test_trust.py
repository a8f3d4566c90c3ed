"""A node on real Mosquitto, and a broker or collector that tells it lies."""

import zlib

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from leafwatch import topics
from leafwatch.bundle import find_bundle
from leafwatch.messages import decode, encode
from leafwatch.updates import trust, wire
from leafwatch.updates.orders import Install, Parcel, Recall, pack, sha256
from leafwatch.updates.wire import Ask, Offer, Progress, Stage, Want
from leafwatch_server.fleet import signing
from tests.fleet.rig import failing_its_test, retrained

DEMO = find_bundle("demo").id


class Sender:
    """Stands in for the collector, with its login and its key."""

    def __init__(self, farm):
        self.farm, self.node = farm, farm.node("a")
        self.client = farm.as_collector().listen(topics.up("a", "update/#"))
        self.key = signing.read_key(farm.files.signing_key)
        self.parcels, self.spoil = {}, lambda chunk: chunk

    def order(self, bundle, serial=10, node="a"):
        self.parcels |= (packed := pack(bundle))
        return Install(node=node, serial=serial, parcels=tuple(packed))

    def offer(self, order, key=None):
        return encode(Offer(serial=order.serial, signed=trust.sign(order, key or self.key)))

    def say(self, kind, payload):
        self.client.say(topics.down("a", kind), payload)

    def until(self, *stages):
        """Serve the node's requests until it reports one of these stages."""

        def reported():
            while self.client.heard:
                topic, payload = self.client.heard.pop(0)
                if topic.endswith(wire.WANT):
                    self._serve(decode(payload, Want))
                elif (progress := decode(payload, Progress)).stage in stages:
                    return progress
            return None

        return self.farm.until(reported, f"the stage {stages}")

    def send(self, offer):
        self.say(wire.OFFER, offer)
        return self.until(Stage.READY, Stage.FAILED, Stage.ACTIVE, Stage.RECALLED)

    def switch(self, serial=10):
        self.say(wire.ASK, encode(Ask(serial=serial, switch=True)))
        return self.until(*Stage).stage

    def install(self, bundle, serial):
        offer = self.offer(self.order(bundle, serial))
        assert self.send(offer).stage is Stage.READY
        assert self.switch(serial) is Stage.ACTIVE
        return offer

    def card(self):
        return {path: path.read_bytes() for path in self.node.folder.rglob("*") if path.is_file()}

    def _serve(self, want):
        [parcel] = [parcel for parcel in self.parcels if parcel.packed_sha256 == want.parcel]
        end = min(want.offset + wire.WINDOW_BYTES, parcel.packed_size)
        for offset in range(want.offset, end, wire.CHUNK_BYTES):
            chunk = self.parcels[parcel][offset : offset + wire.CHUNK_BYTES]
            self.say(wire.chunk_kind(parcel, offset), self.spoil(chunk))


@pytest.fixture
def sender(wired):
    return Sender(wired)


def test_order_that_is_not_signed_for_this_node_changes_nothing(sender):
    order = sender.order(retrained())
    good, head = sender.offer(order), order.parcels[-1].sha256.encode()
    huge = msgspec.structs.replace(order.parcels[1], size=2**30)
    for offer, cause in [
        (sender.offer(order, Ed25519PrivateKey.generate()), "not signed"),
        (encode(Offer(serial=10, signed=trust.Signed.of(order, b""))), "not signed"),
        (good.replace(head, head[::-1]), "not signed"),
        (good.replace(b'"serial":10', b'"serial":11'), "not signed"),
        (sender.offer(Recall(node="a", serial=10), Ed25519PrivateKey.generate()), "not signed"),
        (sender.offer(sender.order(retrained(), node="b")), "for the node 'b'"),
        (sender.offer(Install(node="a", serial=10, parcels=(huge,))), "may have 256"),
    ]:
        assert cause in sender.send(offer).detail
    for garbage in (good[:-40], b"", b"\xff", b"[" * 10**5, good + b" " * 300_000, encode(order)):
        sender.say(wire.OFFER, garbage)
    assert sender.switch() is Stage.UNKNOWN
    assert sender.card() == {}
    assert sender.node.models_run == [DEMO]


def test_tampered_download_is_thrown_away_unopened(sender):
    sender.spoil = lambda chunk: chunk[:-1] + bytes([chunk[-1] ^ 1])
    sender.say(wire.OFFER, sender.offer(sender.order(retrained())))
    progress = sender.until(Stage.TESTING, Stage.FAILED)
    assert "does not match the signed order" in progress.detail
    assert sender.switch() is Stage.FAILED
    assert [path.name for path in sender.card()] == ["state.json"]
    assert sender.node.models_run == [DEMO]


@pytest.mark.parametrize("spoil", [lambda c: c[:-1], lambda c: c + b"x" * 200_000])
def test_cut_off_or_oversized_chunks_are_not_kept(sender, spoil):
    sender.spoil = spoil
    sender.say(wire.OFFER, sender.offer(sender.order(retrained())))
    sender.until(Stage.DOWNLOADING)
    while not sender.node.chunk_bytes:
        assert sender.switch() is Stage.DOWNLOADING
    assert [path.name for path in sender.card()] == ["state.json"]
    assert sender.node.models_run == [DEMO]


def test_replayed_order_cannot_downgrade_but_a_recall_can(sender):
    first = sender.install(retrained(1), 10)
    second = sender.install(retrained(2), 20)
    before = sender.card()
    sender.send(first)
    sender.switch(10)
    unseen = sender.send(sender.offer(sender.order(retrained(3), 15)))
    assert "already had this order or a later one" in unseen.detail
    assert (sender.card(), sender.node.model_id) == (before, retrained(2).id)

    assert sender.send(recall := sender.offer(Recall(node="a", serial=20))).stage is Stage.RECALLED
    sender.node.stop()
    sender.node.start()
    sender.farm.until(lambda: sender.node.link.is_up)
    assert sender.send(recall).stage is Stage.RECALLED
    assert sender.send(second).stage is Stage.RECALLED
    assert sender.node.models_run == [DEMO, retrained(1).id, retrained(2).id, retrained(1).id]


def test_recall_that_arrives_first_bars_its_order(sender):
    sender.send(sender.offer(Recall(node="a", serial=10)))
    assert sender.send(sender.offer(sender.order(retrained()))).stage is Stage.RECALLED
    assert sender.node.chunk_bytes == 0


def test_model_that_fails_its_known_answer_is_never_used(sender):
    assert "known-answer" in sender.send(sender.offer(sender.order(failing_its_test()))).detail
    assert sender.switch() is Stage.FAILED
    assert sender.node.models_run == [DEMO]


def test_unpacking_stops_at_the_signed_size():
    bomb = zlib.compress(bytes(10**7))
    with pytest.raises(trust.UntrustedError, match="unpacked part"):
        trust.unpack(Parcel(sha256(bytes(10)), 10, sha256(bomb), len(bomb)), bomb)


def test_node_without_a_key_takes_no_order():
    signed = trust.sign(Recall(node="a", serial=1), Ed25519PrivateKey.generate())
    with pytest.raises(trust.UntrustedError, match="public_key"):
        trust.verify(signed, None, "a")
