"""The outbox against kills, damage, full cards and wrong clocks."""

import json
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from msgspec.structs import replace

from leafwatch import LeafwatchError
from leafwatch.diagnosis import Status
from leafwatch_device.storage.database import damaged_files
from leafwatch_device.storage.outbox import KEEP_SECONDS, Outbox
from tests.device.rig import moment, record

ROOT = Path(__file__).parents[2]


def waiting(outbox):
    return [entry.record.id for entry in outbox.waiting()]


def filled(folder, count):
    records = [record() for _ in range(count)]
    with closing(Outbox(folder)) as outbox:
        for one in records:
            outbox.add(one, moment())
    return [one.id for one in records]


class OutboxMachine(RuleBasedStateMachine):
    """Whatever the order of events, the records without a receipt wait, in order."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.outbox = Outbox(Path(self.folder.name))
        self.receipted_at, self.now = {}, 1.8e9

    def teardown(self):
        self.outbox.close()
        self.folder.cleanup()

    @rule(status=st.sampled_from(Status), label=st.text(max_size=40))
    def add(self, status, label):
        added = record(status, label=label)
        self.outbox.add(added, moment())
        self.receipted_at[added.id] = None

    @rule(choice=st.randoms(), days=st.integers(0, 20))
    def receipt(self, choice, days):
        self.now += days * 86400
        ids = [one for one in self.receipted_at if choice.random() < 0.5]
        self.outbox.receipt([*ids, "0" * 32], self.now)
        for one, at in list(self.receipted_at.items()):
            if at is not None and at < self.now - KEEP_SECONDS:
                del self.receipted_at[one]
            elif one in ids:
                self.receipted_at[one] = self.now

    @rule(days=st.integers(0, 60))
    def resend(self, days):
        since = self.now - days * 86400
        again = [one for one, at in self.receipted_at.items() if at is not None and at >= since]
        assert self.outbox.resend(since) == len(again)
        self.receipted_at.update(dict.fromkeys(again))

    @rule()
    def restart_without_closing(self):
        self.outbox = Outbox(Path(self.folder.name))

    @invariant()
    def nothing_is_lost_or_doubled(self):
        expected = [one for one, at in self.receipted_at.items() if at is None]
        assert waiting(self.outbox) == expected
        assert self.outbox.backlog() == len(expected)


TestOutbox = OutboxMachine.TestCase
TestOutbox.settings = settings(max_examples=30, deadline=None, derandomize=True, database=None)

WRITER = """
import pathlib, sys
from leafwatch_device.storage.outbox import Outbox
from tests.device.rig import moment, record
outbox = Outbox(pathlib.Path(sys.argv[1]))
while True:
    outbox.add(added := record(), moment())
    print(added.id, flush=True)
"""


def test_every_committed_record_survives_a_kill_in_mid_write(tmp_path):
    committed = []
    for count in (7, 31, 58):
        command = [sys.executable, "-c", WRITER, tmp_path]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as writer:
            committed += [writer.stdout.readline().strip() for _ in range(count)]
            writer.kill()
    outbox = Outbox(tmp_path)
    assert set(committed) <= set(waiting(outbox)) and not damaged_files(outbox.path)


def test_a_power_cut_with_half_a_commit_on_the_card_is_rolled_back(tmp_path):
    kept = filled(tmp_path, 150)
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite")) as writer:
        writer.execute("PRAGMA cache_size = 1")  # so that changed pages reach the file early
        before = (tmp_path / "outbox.sqlite").read_bytes()
        writer.execute("UPDATE records SET body = zeroblob(900)")
        torn = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert torn["outbox.sqlite"] != before
    for name, content in torn.items():
        (tmp_path / name).write_bytes(content)
    assert waiting(Outbox(tmp_path)) == kept


@pytest.mark.parametrize("while_open", [False, True])
def test_a_bad_page_costs_only_its_own_records(tmp_path, while_open):
    ids, path = filled(tmp_path, 100), tmp_path / "outbox.sqlite"
    outbox = Outbox(tmp_path) if while_open else None
    content = bytearray(path.read_bytes())
    page = content.index(b'{"id":"%b"' % ids[50].encode()) // 4096 * 4096
    content[page : page + 4096] = random.Random(0).randbytes(4096)
    content[27] ^= 1  # the change counter, so that SQLite drops its cache
    path.write_bytes(content)
    saved = waiting(outbox or Outbox(tmp_path))
    assert 85 <= len(saved) < 100 and ids[0] in saved and ids[-1] in saved
    assert [file.read_bytes() for file in damaged_files(path)] == [content]


@pytest.mark.parametrize("seed", range(12))
def test_no_damage_stops_the_outbox_from_taking_new_records(tmp_path, seed):
    filled(tmp_path, 20)
    path, rng = tmp_path / "outbox.sqlite", random.Random(seed)
    content = bytearray(path.read_bytes())
    if seed < 3:
        del content[(0, 100, 20_000)[seed] :]
    else:
        start = rng.randrange(4096 if seed < 8 else 40_000)
        content[start : start + 300] = rng.randbytes(300)
    path.write_bytes(content)
    outbox, fresh = Outbox(tmp_path), record()
    outbox.add(fresh, moment())
    ids = waiting(outbox)
    assert fresh.id in ids
    assert len(ids) == 21 or damaged_files(path) or outbox.notes.dropped_records


def test_an_outbox_from_a_newer_release_is_left_alone(tmp_path):
    filled(tmp_path, 1)
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(LeafwatchError, match="newer Leafwatch"):
        Outbox(tmp_path)


def test_times_are_repaired_for_dated_boots_and_stay_flagged_for_others(tmp_path):
    outbox = Outbox(tmp_path)
    for boot, wall in (("lost", 5.0), ("heard", 5.0), ("heard", 1.8e9 + 130)):
        outbox.add(replace(record(taken_at=wall), clock="doubtful"), moment(100, boot))
    outbox.date_boot("heard", 1.8e9)
    assert [(entry.record.clock, entry.record.taken_at) for entry in outbox.waiting()] == [
        ("doubtful", 5.0),
        ("repaired", 1.8e9 + 100),
        ("good", 1.8e9 + 130),
    ]


FILLER = """
import contextlib, json, pathlib, sys
from leafwatch.diagnosis import Status
from leafwatch_device.storage.card import Card
from tests.device.rig import moment, record
folder = pathlib.Path(sys.argv[1])
card = Card(folder / "state", 500)
card.outbox.add(diseased := record(Status.DISEASED), moment())
card.outbox.add(receipted := record(), moment())
card.outbox.receipt([receipted.id], 1.8e9)
for kind in ("frame", "crop", "mask"):
    card.pictures.add(diseased.id, kind, bytes(50_000))
facts = {"added": 1}
while card.notes.dropped_records < 100:
    with contextlib.suppress(OSError), open(folder / "log", "ab", buffering=0) as log:
        while not card.notes.dropped_pictures or card.notes.dropped_records:
            log.write(bytes(4096))
    card.outbox.add(newest := record(label="x" * 500), moment())
    facts["added"] += 1
    if card.notes.dropped_records:
        facts.setdefault("pictures dropped first", card.notes.dropped_pictures)
        facts.setdefault("receipted kept", card.outbox.holds(receipted.id))
card.close()
card = Card(folder / "state", 500)
ids = [entry.record.id for entry in card.outbox.waiting()]
facts["accounted"] = len(ids) + card.notes.dropped_records
facts["kept"] = diseased.id in ids and newest.id in ids
for start in range(0, len(ids), 50):
    card.outbox.receipt(ids[start : start + 50], 1.8e9)
print(json.dumps({**facts, "backlog": card.outbox.backlog()}))
"""


def test_a_full_card_loses_pictures_first_and_counts_every_loss(tmp_path):
    def on_a_small_card(*command):
        mount = 'mount -t tmpfs -o size=2m card "$0" && exec "$@"'
        private = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
        return subprocess.run([*private, *command], cwd=ROOT, capture_output=True, text=True)

    if on_a_small_card("true").returncode:
        pytest.skip("this user may not mount a private tmpfs")
    done = on_a_small_card(sys.executable, "-c", FILLER, tmp_path)
    assert done.returncode == 0, done.stderr[-2000:]
    facts = json.loads(done.stdout)
    assert facts.pop("accounted") == facts.pop("added") > 500
    assert facts == {
        "pictures dropped first": 3,
        "receipted kept": False,
        "kept": True,
        "backlog": 0,
    }
