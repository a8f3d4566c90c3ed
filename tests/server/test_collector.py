"""The collector on a real broker."""

import argparse
import getpass
import json
import time
from contextlib import ExitStack
from dataclasses import replace

import jinja2
import pytest

from leafwatch import LeafwatchError, messages, topics
from leafwatch.messages import Capture, Outcome, Presence
from leafwatch_server.collector.service import Collector
from leafwatch_server.fleet import setup
from leafwatch_server.fleet.access import mosquitto
from leafwatch_server.fleet.folder import FleetFolder
from leafwatch_server.settings import Broker, Settings
from leafwatch_server.site import Site
from leafwatch_server.store import alerts, commands, diagnoses, rejects
from tests.broker import Mosquitto, free_port, wait_until
from tests.server.field import (
    Listener,
    address_of,
    ask,
    batch,
    blocks,
    feed,
    fetch,
    outbreak,
    plant,
    record,
    running,
    stored,
)


@pytest.fixture
def linked(site, broker):
    return replace(site, settings=Settings(site.settings.database, broker=Broker(port=broker.port)))


@pytest.fixture
def collector(linked):
    with Collector(linked) as started:
        wait_until(lambda: started.link.connected_at)
        yield started


@pytest.fixture
def node(broker):
    with Listener(broker.port, "leafwatch/+/down/#") as client:
        yield client


def test_garbage_blocks_nothing_and_receipts_tell_the_time(site, collector, node):
    topic = topics.up("a", topics.DIAGNOSES)
    node.send((topics.up("a", "heartbeat"), b"\xff"), ("leafwatch//up", b""))
    node.send((topics.up("a", "update/want"), b"{"))
    node.deliver((topic, bytes(3_000_000)), (topic, b"{"), batch("a", record()), batch("a"))
    assert stored(site) == 1 and ask(site, rejects.count) >= 4
    assert abs(node.on("/receipt")[-1]["now"] - time.time()) < 60
    assert collector.problem is None


def test_it_subscribes_again_when_the_broker_has_lost_its_sessions(site, broker, collector, node):
    broker.stop(kill=True)
    wait_until(lambda: collector.problem)
    broker.lose_sessions()
    node.deliver(batch("a", record()))
    assert stored(site) == 1


def test_a_command_is_repeated_on_each_connection_until_answered(site, collector, node):
    with site.database.writing() as db:
        id = commands.queue(db, "a", Capture(), time.time())
    wait_until(lambda: node.on("a/down/command"))
    node.send((topics.up("a", topics.PRESENCE), messages.encode(Presence(online=True))))
    wait_until(lambda: len(node.on("a/down/command")) == 2)
    node.send((topics.up("b", topics.OUTCOME), messages.encode(Outcome(command=id, ok=False))))
    node.send((topics.up("a", topics.OUTCOME), messages.encode(Outcome(command=id, ok=True))))
    wait_until(lambda: ask(site, commands.recent, "a")[0].ok)
    assert ask(site, commands.due, time.time() + 9999) == []


def test_home_assistant_discovers_each_block_and_reads_its_state(site, broker, collector):
    plant(site, a="North", b="North", c="Unseen")
    feed(site, *outbreak())
    with Listener(broker.port, "homeassistant/#", "leafwatch/_orchard/#") as home:
        wait_until(lambda: any(state["state"] == "alert" for state in home.on("blocks/1")))
        wait_until(lambda: home.on("blocks/2"))

    def reading(ending):
        config = home.on(f"leafwatch_block_{ending}/config")[-1]
        state = home.on(config["state_topic"])[-1]
        return jinja2.Template(config["value_template"]).render(value_json=state)

    assert (reading("1/alert"), reading("1/incidence_percent")) == ("ON", "100.0")
    assert reading("2/alert") == reading("2/incidence_percent") == "None"


def test_a_second_collector_on_one_sqlite_file_is_refused(linked, collector):
    wait_until(lambda: collector.leading)
    with pytest.raises(LeafwatchError, match="already running"), Collector(linked):
        pass


def test_what_was_receipted_survives_a_kill(site, broker, node):
    (site.folder / "server.toml").write_text(f"[broker]\nport = {broker.port}\n")
    sent = [batch(f"n{number % 50}", record()) for number in range(2000)]
    with running("server", "run", "--data", site.folder, "--port", 0) as server:
        address = address_of(server)
        assert address.startswith("http://127.0.0.1:")
        node.deliver(sent[0])
        assert json.loads(fetch(f"{address}/health"))["status"] == "ok"
        node.send(*sent[:1500])  # however fast these go, the restarted collector has work
        wait_until(lambda: len(node.receipted()) > 1)
        server.kill()
    receipted, kept = node.receipted(), ask(site, lambda db: list(diagnoses.scan(db)))
    assert receipted <= {messages.digest(*batch(one.node, one.record)) for one in kept}
    with running("server", "run", "--data", site.folder, "--port", 0) as server:
        address_of(server)
        node.deliver(*sent)
    assert (server.returncode, stored(site)) == (0, 2000)


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_collectors_share_the_load_store_once_alert_once_and_hand_over(linked, node, postgres):
    plant(linked, **{f"n{number}": "North" for number in range(20)})
    with ExitStack() as stack:
        sites = [stack.enter_context(Site.open(linked.folder, linked.settings)) for _ in range(3)]
        collectors = [stack.enter_context(Collector(site)) for site in sites]
        wait_until(lambda: all(c.link.connected_at for c in collectors))
        records = [(f"n{n % 20}", record("rust" if n % 4 else "healthy")) for n in range(400)]
        # Each record travels in three different messages, so to different collectors at once.
        sent = [batch(name, *[one] * copies) for name, one in records for copies in (1, 2, 3)]
        node.deliver(*sent)
        assert stored(linked) == ask(linked, diagnoses.count_dated) == 400
        assert blocks(linked)["North"].incidence_percent == 75
        wait_until(lambda: ask(linked, alerts.count_open))
        [leader] = [c for c in collectors if c.leading]
        leader.__exit__()
        wait_until(lambda: sum(c.leading for c in collectors) == 1)

        name = linked.database.engine.url.database
        postgres.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        node.deliver(*outbreak("scab", nodes=["n1", "n1", "n2"]))
        wait_until(lambda: ask(linked, alerts.count_open) == {"disease": 2})
    assert ask(linked, alerts.ended, 9) == []


def test_tls_with_a_login_carries_a_backlog_and_a_wrong_password_is_named(tmp_path):
    port, parser = free_port(), argparse.ArgumentParser()
    setup.add_arguments(parser)
    options = f"--host localhost --broker-port {port} --local-port {free_port()}"
    setup.initialise(tmp_path, parser.parse_args(options.split()))
    config, keys = tmp_path / "tls.conf", FleetFolder(tmp_path)
    plain = free_port()
    config.write_text(
        f"per_listener_settings true\nuser {getpass.getuser()}\n"
        f"listener {plain} 127.0.0.1\nallow_anonymous true\n"
        f"listener {port} 127.0.0.1\npassword_file {keys.passwords}\n"
        f"certfile {keys.certificate}\nkeyfile {keys.certificate_key}\n"
    )
    mosquitto.change_logins(keys, {"ours": "secret"})

    def site_with(password):
        broker = Broker("localhost", port, True, "fleet/ca.crt", "ours", password)
        return Site.open(tmp_path, Settings(broker=broker))

    with Mosquitto(tmp_path / "log", port=port, config=config):
        with site_with("wrong") as site, Collector(site) as refused:
            wait_until(lambda: "refused the collector" in refused.problem)
        with site_with("secret") as site, Collector(site), Listener(plain, "+/+/down/#") as node:
            node.deliver(*[batch("a", *[record() for _ in range(100)]) for _ in range(20)])
            assert stored(site) == 2000
