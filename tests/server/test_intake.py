import json
import random
import sqlite3
import time

import msgspec
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from leafwatch import LeafwatchError, messages, topics
from leafwatch_server.collector import intake
from leafwatch_server.days import DAY, day_of
from leafwatch_server.settings import Pictures
from leafwatch_server.site import Site
from leafwatch_server.store import diagnoses, orchard, pictures, rejects, summaries, tables
from tests.server.field import (
    ask,
    batch,
    blocks,
    both_databases,
    chunks,
    feed,
    heartbeat,
    pictured,
    plant,
    record,
    stored,
)

DIAGNOSES = topics.up("a", topics.DIAGNOSES)


def altered(**changes):
    one = msgspec.to_builtins(record())
    one["diagnosis"] |= changes.pop("diagnosis", {})
    return one | changes


@both_databases
def test_migrations_build_the_schema_that_the_code_uses(site):
    import leafwatch_server.fleet.tables  # noqa: F401

    with site.database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_a_database_from_a_later_release_is_refused(site):
    with site.database.writing() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(LeafwatchError, match="later release"):
        Site.open(site.folder, site.settings)


def test_commits_are_synced_to_disk(site):
    with site.database.writing() as db:
        assert db.exec_driver_sql("PRAGMA synchronous").scalar() == 2


@both_databases
def test_a_repeat_is_stored_once_and_receipted_again(site):
    one, other = record(), record()
    first, regrouped = batch("a", one), batch("a", one, other, other)
    assert feed(site, first, first) == [messages.digest(*first)] * 2
    assert feed(site, regrouped) == [messages.digest(*regrouped)]
    assert stored(site) == ask(site, diagnoses.count_dated) == 2


def test_no_receipt_goes_out_when_the_disk_is_full(site):
    with site.database.reading() as db:
        db.exec_driver_sql("PRAGMA max_page_count = 1")  # no more than it has
    sent = batch("a", *[record() for _ in range(100)])
    assert feed(site, sent) == []
    assert (stored(site), ask(site, rejects.count)) == (0, 0)
    site.database.close()
    assert feed(site, sent) == [messages.digest(*sent)]


def test_a_receipt_follows_the_commit(site):
    def publish(topic, payload, qos):
        other = sqlite3.connect(site.database.file)
        counts.append(other.execute("SELECT count(*) FROM diagnoses").fetchone()[0])
        other.close()

    counts = []
    intake.take(site.database, [batch("a", record())], publish)
    assert counts == [1]


@both_databases
def test_bad_messages_are_kept_and_receipted_and_hold_up_nothing(site):
    bad = {
        "malformed": (DIAGNOSES, b"\xff{"),
        "truncated": (DIAGNOSES, b""),
        "version 2": (DIAGNOSES, b'{"v": 2, "records": []}'),
        "past the limit": (DIAGNOSES, b" " * 2_000_000),
        "Expected `object`": (DIAGNOSES, b"[" * 50_000),
        "count of regions": batch("a", altered(diagnosis={"healthy_regions": 10**15})),
        "severity": batch("a", altered(diagnosis={"severity_percent": -1e300})),
        "label": batch("a", altered(diagnosis={"label": "a\0b"})),
        "no region 7": batch("a", altered(pictured=7)),
        "picture's topic": (topics.up("a", "picture/x/y"), b"x"),
        "no message of the kind": (topics.up("a", "weather"), b"{}"),
    }
    sent = [*bad.values(), batch("a", record(), {"id": 5}, record())]
    assert feed(site, *sent) == [messages.digest(*one) for one in sent]
    feed(site, *sent, ("leafwatch/no name/up/diagnoses", b"{}"))
    reasons = [reject.reason for reject in ask(site, rejects.newest)]
    assert [cause for cause in bad if not any(cause in reason for reason in reasons)] == []
    assert (stored(site), ask(site, rejects.count)) == (2, len(sent) + 1)


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_a_message_that_the_database_refuses_is_set_aside(site):
    sent = [batch("a", record()), batch("a", record(model_id="\0")), batch("b", record())]
    assert len(feed(site, *sent)) == 3
    assert (stored(site), ask(site, rejects.count)) == (2, 1)


def test_damaged_messages_never_raise(site):
    rng, sent = random.Random(1), []
    for _ in range(300):
        topic, payload = rng.choice([batch("a", record("rust")), heartbeat("a", battery_percent=5)])
        damaged = bytearray(payload)
        damaged[rng.randrange(len(damaged))] = rng.choice(b'0-9e"{}[]\\\0\xff')
        sent.append((topic, bytes(damaged)))
    assert len(feed(site, *sent)) == sum(topic == DIAGNOSES for topic, _ in sent)


def test_kept_rejects_are_bounded_but_all_counted(site, monkeypatch):
    monkeypatch.setattr(rejects, "MAX_KEPT", 5)
    for number in range(9):
        feed(site, (DIAGNOSES, b"%d" % number))
    assert (len(ask(site, rejects.newest)), ask(site, rejects.count)) == (5, 9)


def test_a_message_of_a_later_version_is_read_after_the_upgrade(site, monkeypatch):
    later = json.dumps({"v": 2, "records": [altered()]}).encode()
    feed(site, (DIAGNOSES, later), (DIAGNOSES, b"never"))
    assert intake.read_again(site.database) == stored(site) == 0
    monkeypatch.setattr(messages, "VERSION", 2)
    assert intake.read_again(site.database) == stored(site) == 1
    assert len(ask(site, rejects.newest)) == 1


def test_unknown_fields_are_ignored(site):
    feed(site, batch("a", altered(humidity=80, diagnosis={"wetness": 1})))
    assert (stored(site), ask(site, rejects.count)) == (1, 0)


@both_databases
def test_sums_are_the_same_in_any_order_and_each_tree_has_one_vote(site):
    plant(site, a="One", b="One", c="Two", d="Two")
    rng, at = random.Random(2), time.time() - 5 * DAY
    for busy, quiet, size in (("a", "b", 100), ("c", "d", 3)):
        sent = [batch(busy, record("rust", at=at, severity=10)) for _ in range(30)]
        sent += [batch(busy, record(at=at)) for _ in range(10)]
        sent += [batch(quiet, record(at=at)), batch(quiet, record("rust", status="unsure", at=at))]
        rng.shuffle(sent)
        for start in range(0, len(sent), size):
            feed(site, *sent[start : start + size])
    expected = [summaries.Day(day_of(at), 42, 2, 37.5, 3.75)]
    for block in blocks(site).values():
        assert ask(site, summaries.days, block.id, day_of(at), day_of(at)) == expected


@pytest.mark.parametrize("time_given", [{"clock": "doubtful"}, {"at": 5}, {"ago": -9 * DAY}])
def test_a_frame_with_a_wrong_clock_is_stored_but_counts_in_no_trend(site, time_given):
    feed(site, batch("a", record(**time_given)))
    assert stored(site) == 1
    assert blocks(site)[orchard.UNASSIGNED].state == "unknown"


@both_databases
def test_a_stranger_is_shown_and_its_history_follows_it_to_its_tree(site):
    feed(site, batch("a", record("rust"), record()))
    assert blocks(site)[orchard.UNASSIGNED].incidence_percent == 50
    [tree] = plant(site, a="North")
    assert {name: b.incidence_percent for name, b in blocks(site).items()} == {"North": 50}
    assert len(ask(site, diagnoses.of_tree, tree, 9)) == 2


def test_history_stays_with_the_tree_when_its_pi_is_swapped_and_reused(site):
    [tree] = plant(site, old="North")
    feed(site, batch("old", record(ago=90)))
    with site.database.writing() as db:
        orchard.place(db, "new", "north", "OLD")
        elsewhere = orchard.place(db, "old", "South", "7")
    feed(site, batch("new", record()), batch("old", record(ago=60), record(ago=-1)))
    assert [one.node for one in ask(site, diagnoses.of_tree, tree, 9)] == ["new", "old", "old"]
    assert len(ask(site, diagnoses.of_tree, elsewhere, 9)) == 1


@both_databases
def test_a_picture_is_whole_only_with_every_piece_from_its_own_node(site):
    one, content = record(), bytes(range(256)) * 20
    first, *rest = chunks("a", one.id, "full", content)
    feed(site, *reversed(rest), *chunks("b", one.id, "full", content[::-1]))
    assert ask(site, pictures.read, "a", one.id, "full") is None
    feed(site, first, first)
    assert ask(site, pictures.read, "a", one.id, "full") == content


@both_databases
def test_pictures_go_by_age_and_by_size_and_diagnoses_stay(site):
    records = []
    for _ in range(3):
        one, sent = pictured("a")
        feed(site, *sent)
        records.append(one.id)

    def kept(limits, later=0):
        with site.database.writing() as db:
            pictures.prune(db, limits, time.time() + later)
            return [(id, "crop") in pictures.available(db, records) for id in records]

    one_set_mb = sum(len(payload) for _, payload in sent[1:]) / 1e6
    assert kept(Pictures()) == [True] * 3
    assert kept(Pictures(keep_mb=2.5 * one_set_mb)) == [False, True, True]
    assert kept(Pictures(keep_days=1), 2 * DAY) == [False] * 3
    assert stored(site) == 3
