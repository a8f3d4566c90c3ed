"""Texts to the grower while the collector is out of reach."""

import json

import pytest

from leafwatch.diagnosis import Status
from leafwatch_device.gsm.modem import ModemError, Reception
from leafwatch_device.gsm.pager import Pager
from leafwatch_device.settings import parse
from leafwatch_device.storage.outbox import Outbox
from tests.broker import free_port, wait_until
from tests.device.rig import SetClock, branch, leaf, record

HOUR = 3600


class FakeModem:
    def __init__(self):
        self.sent, self.is_broken, self.resets = [], False, 0

    def reception(self):
        return Reception(40, is_registered=True)

    def send(self, number, text):
        if self.is_broken:
            raise ModemError("silent")
        self.sent.append(text)

    def reset(self):
        self.resets += 1


class Orchard:
    def __init__(self, folder):
        sms = {"numbers": ["+91 555 0100"], "template": "$disease", "most_per_day": 2}
        self.settings = parse({"name": "n", "broker": {"host": "localhost"}, "sms": sms})
        self.folder, self.clock, self.modem = folder, SetClock(), FakeModem()
        self.restart()

    def restart(self):
        self.outbox = Outbox(self.folder)
        self.pager = Pager(self.settings, self.modem, self.outbox, self.clock)

    def sees(self, label, status=Status.DISEASED, places=(0, 300, 600)):
        for left in places:
            seen = record(
                status, label=label, taken_at=self.clock.wall(), box=(left, 0, left + 99, 99)
            )
            self.outbox.add(seen, self.clock.moment())

    def texts_after(self, hours):
        self.clock.advance(hours * HOUR)
        self.pager.finish()
        return self.modem.sent


@pytest.fixture
def orchard(tmp_path):
    return Orchard(tmp_path)


def test_a_text_waits_for_the_set_time_and_is_not_repeated(orchard):
    orchard.sees("rust")
    assert orchard.texts_after(5) == []
    assert orchard.texts_after(2) == ["rust"]
    orchard.restart()
    orchard.sees("rust")
    assert orchard.texts_after(48) == ["rust"]
    orchard.sees("rust")
    assert orchard.texts_after(30) == ["rust", "rust"]


def test_doubt_one_leaf_and_news_that_the_collector_has_bring_no_text(orchard):
    orchard.sees("rust")
    orchard.outbox.receipt([entry.record.id for entry in orchard.outbox.waiting()], 1.8e9)
    orchard.sees("scab", Status.UNSURE)
    orchard.sees("blight", places=[0] * 9)
    assert orchard.texts_after(7) == []


def test_texts_are_limited_per_day_even_if_the_clock_jumps(orchard):
    for label in ("rust", "scab", "blight"):
        orchard.sees(label)
    assert len(orchard.texts_after(7)) == 2
    orchard.clock.wall_seconds += 9 * 24 * HOUR
    assert len(orchard.texts_after(1)) == 2
    assert sorted(orchard.texts_after(24)) == ["blight", "rust", "scab"]


def test_a_failing_modem_is_reported_reset_and_tried_again(orchard):
    orchard.sees("rust")
    orchard.modem.is_broken = True
    for hours in (7, 1, 1):
        assert orchard.texts_after(hours) == []
    assert "silent" in orchard.pager.problem and orchard.modem.resets == 1
    orchard.modem.is_broken = False
    assert orchard.texts_after(1) == ["rust"] and orchard.pager.problem is None


@pytest.fixture
def cut_off_node(make_node, tmp_path):
    sms = {
        "numbers": ["+91 555-0100"],
        "after_hours": 0,
        "template": "-- \"$node\", पत्तों पर '$disease' [$$5]\nजाँच करें",
        "diseases": {"leaf_spot": "धब्बा रोग"},
    }
    camera = {"kind": "folder", "folder": "photos", "leaves_across": 3.3}
    node = make_node(free_port(), sms=sms, camera=camera)
    node.env["FAKE_MODEM"] = str(tmp_path)
    for index in range(3):
        node.add_photo(f"{index}.jpg", branch("leaf_spot", across=3, down=1))
    return node


def test_a_hindi_text_reaches_modemmanager_unchanged(cut_off_node, tmp_path):
    cut_off_node.start()
    sent = tmp_path / "sent.jsonl"
    text = json.loads(wait_until(lambda: sent.exists() and sent.read_text()))
    expected = "-- \"tree-1\", पत्तों पर 'धब्बा रोग' [$5]\nजाँच करें"
    assert text == {"number": "+915550100", "text": expected}


def test_a_silent_modem_does_not_hold_up_captures(cut_off_node, tmp_path):
    (tmp_path / "silent").touch()
    cut_off_node.start()
    wait_until((tmp_path / "asked").exists)
    cut_off_node.add_photo("later.jpg", leaf())
    cut_off_node.wait_for_log("later.jpg")
    assert cut_off_node.stop() == 0
