import json
import threading
import time
from dataclasses import replace
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from leafwatch import LeafwatchError
from leafwatch_server import reviewing
from leafwatch_server.alerts.announcements import Announcer
from leafwatch_server.alerts.delivery import Courier
from leafwatch_server.alerts.episodes import Episodes
from leafwatch_server.days import DAY, HOUR
from leafwatch_server.settings import Alerts, Settings, Threshold, Web
from leafwatch_server.store import alerts, diagnoses, sprays
from tests.server.field import ask, batch, both_databases, feed, heartbeat, outbreak, plant, record


@pytest.fixture(autouse=True)
def planted(site):
    plant(site, a="North", b="North", c="South", d="South")


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        status, bodies = 200, []

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.status == 200:
                self.bodies.append(body)
            self.send_response(self.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        Hook.url = f"json://127.0.0.1:{server.server_port}/"
        yield Hook
        server.shutdown()


def configured(site, **settings):
    return replace(site, settings=Settings(alerts=Alerts(**settings), web=Web(address="http://x")))


def raised(site, later=0, listening=0):
    """Run the rules as a newly started collector would, and give the open alerts."""
    now = time.time() + later
    Episodes(site).update(now, listening)
    return sorted((a.kind, a.block, a.subject) for a in ask(site, alerts.ongoing, now))


def change(site, action, *arguments):
    with site.database.writing() as db:
        action(db, *arguments)


@both_databases
def test_one_alert_for_each_block_and_disease_after_captures_agree(site):
    first, *rest = outbreak()
    feed(site, *rest, *outbreak("rust", nodes="cd"))
    assert raised(site) == []
    feed(site, first)
    assert raised(site) == [("disease", "North", "blight")]
    feed(site, *outbreak(), *outbreak("rust"), *outbreak(nodes="ccd"))
    assert len(raised(site)) == 3
    assert ask(site, alerts.ended, 9) == []


def test_a_running_collector_weighs_new_evidence(site):
    episodes = Episodes(site)
    for sent in outbreak():
        assert ask(site, alerts.count_open) == {}
        feed(site, sent)
        episodes.update(time.time(), 0)
    assert ask(site, alerts.count_open) == {"disease": 1}


def test_one_leaf_doubt_stray_frames_and_a_late_backlog_raise_nothing(site):
    feed(site, *outbreak("rust", nodes="c" * 20), *outbreak(ago=5 * DAY))
    feed(site, *[batch(node, record("scab", status="unsure")) for node in "aabbab"])
    feed(site, *outbreak("rot", ago=DAY), *[batch(node, record()) for node in "ab" * 12])
    assert raised(site) == []


def test_each_disease_has_its_own_threshold(site):
    feed(site, *outbreak("leaf_spot"), *outbreak("rust"), *outbreak("scab"))
    own = {"Leaf Spot": Threshold(captures=4), "rust": Threshold(incidence_percent=40)}
    assert raised(configured(site, diseases=own)) == [("disease", "North", "scab")]


@both_databases
def test_an_episode_ends_on_clean_days_not_on_silence_and_another_can_begin(site):
    feed(site, *outbreak(ago=20 * DAY))
    assert raised(site, -20 * DAY) == raised(site, -10 * DAY) != []
    feed(site, *[batch("a", record(ago=days * DAY)) for days in range(12, 19)])
    assert raised(site, -10 * DAY) == []
    feed(site, *outbreak())
    assert len(raised(site)) == len(ask(site, alerts.ended, 9)) == 1


@both_databases
def test_corrections_end_a_false_alert_and_can_raise_a_true_one(site):
    feed(site, *outbreak())
    assert raised(site, -60) == [("disease", "North", "blight")]
    ids = [one.record.id for one in ask(site, lambda db: list(diagnoses.scan(db)))]
    reviewing.answer(site, [(id, 0, "rust") for id in ids], "ann")
    assert raised(site) == [("disease", "North", "rust")]


@both_databases
def test_silence_alerts_until_the_node_is_heard_but_not_straight_after_an_outage(site):
    feed(site, heartbeat("a", next_heartbeat_seconds=600))
    assert raised(site, 1700, listening=DAY) == raised(site, HOUR, listening=5) == []
    assert raised(site, HOUR, listening=DAY) == [("silent", "North", "a")]
    assert raised(site, HOUR, listening=0) == [("silent", "North", "a")]
    assert raised(site) == []


def test_a_battery_that_swings_around_the_limit_is_one_alert(site):
    for level, count in ((50, 0), (19, 1), (25, 1), (15, 1), (60, 0)):
        feed(site, heartbeat("a", battery_percent=level))
        assert len(raised(site)) == count
    assert len(ask(site, alerts.ended, 9)) == 1


@both_databases
def test_a_notice_outlasts_a_failing_service_and_a_restart_and_goes_once(site, webhook):
    site = configured(site, notify=(webhook.url,))
    feed(site, *outbreak())
    raised(site)
    webhook.status = 500
    Courier(site).deliver(time.time())
    assert ask(site, alerts.count_failing) == 1
    webhook.status = 200
    for later in (HOUR, 2 * HOUR):
        Courier(site).deliver(time.time() + later)
    [body] = webhook.bodies
    assert body["title"] == "Leafwatch: Blight in North"
    assert body["message"].startswith("3 captures agreed, on trees A, B.")
    assert body["message"].endswith(" http://x/alerts")


def test_a_notice_for_a_mistyped_url_goes_to_the_corrected_one(site, webhook):
    feed(site, *outbreak())
    raised(configured(site, notify=(webhook.url + "typo",)))
    courier = Courier(configured(site, notify=(webhook.url,)))
    courier.redirect(time.time())
    courier.deliver(time.time())
    assert len(webhook.bodies) == 1


def test_many_silent_nodes_are_one_message(site, webhook):
    site = configured(site, notify=(webhook.url,))
    feed(site, *[heartbeat(f"n{number}") for number in range(40)])
    assert len(raised(site, DAY, DAY)) == 40
    Courier(site).deliver(time.time() + DAY)
    assert [body["title"] for body in webhook.bodies] == ["Leafwatch: 40 node alerts"]


def test_a_snooze_holds_notices_and_expires_with_a_new_one(site, webhook):
    site = configured(site, notify=(webhook.url,))
    feed(site, *outbreak())
    raised(site)
    change(site, alerts.snooze, 1, time.time() + HOUR)
    for later, count in ((60, 0), (2 * HOUR, 1)):
        raised(site, later)
        Courier(site).deliver(time.time() + later)
        assert (
            len(webhook.bodies) == ask(site, alerts.count_unattended, time.time() + later) == count
        )


def test_a_url_that_apprise_cannot_use_is_refused_without_showing_it(site):
    with pytest.raises(LeafwatchError, match=r"URL number 1$"):
        Courier(configured(site, notify=("nonsense://secret",)))


@both_databases
def test_the_sprayer_hears_only_of_confirmed_alerts_until_sprayed_or_expired(site):
    retained = {}
    announcer = Announcer(site, lambda topic, payload, retain: retained.update({topic: payload}))

    def orders(later=0):
        announcer.update(time.time() + later, 1)
        return [
            o["disease"] for o in json.loads(retained["leafwatch/_orchard/sprayer/1"])["alerts"]
        ]

    feed(site, *outbreak())
    raised(site)
    change(site, alerts.acknowledge, 1, "ann")
    assert orders() == []
    change(site, alerts.confirm, 1, "ann", time.time())
    assert (orders(4 * DAY), orders()) == ([], ["blight"])
    change(site, sprays.add, 1, date.today(), "copper", "", "ann", time.time())
    assert orders() == []
