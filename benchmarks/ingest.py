"""The collector's ingest beside a bare paho subscriber, and its pages on a large database.

    python benchmarks/ingest.py [--nodes 10000] [--messages 50000] [--diagnoses 5000000]

Each message holds one diagnosis, the dearest case. The collector is a real `leafwatch server run`,
and its clock stops at the last receipt. The full size needs about 4 GB of temporary disk.
"""

import argparse
import json
import random
import re
import select
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from leafwatch import messages
from leafwatch_server.days import DAY, day_of, start_of
from leafwatch_server.settings import Broker, Settings, write_settings
from leafwatch_server.site import Site
from leafwatch_server.store import accounts, orchard
from tests.broker import Mosquitto, wait_until
from tests.server import field

BARE = """
import sys
from paho.mqtt.client import CallbackAPIVersion, Client

left = int(sys.argv[2])

def count(client, userdata, message):
    global left
    left -= 1
    if not left:
        print("done", flush=True)

client = Client(CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe("leafwatch/+/up/#", 1)
client.on_subscribe = lambda *_: print("ready", flush=True)
client.on_message = count
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
"""
PAGES = """/ /?page=2 /blocks/1 /blocks/1/report /trees/1 /trees/1?days=0 /trees/1?days=365 /visits
/diagnoses/{record} /diagnoses/{record}/overlay.jpg /alerts /review /check /records /more /rejects
/fleet /metrics /health /api/v1/blocks /api/v1/nodes /api/v1/alerts /api/v1/visits
/api/v1/diagnoses /api/v1/diagnoses?tree_id=1 /api/v1/blocks/1/season"""
DAYS = 100


def traffic(nodes, count, rng):
    """Today's messages from the nodes in turn: mostly healthy, with disease on a tenth of them."""
    now = time.time()
    span = now - start_of(day_of(now))
    order = rng.sample(range(nodes), nodes)
    sent = []
    for index in range(count):
        node = order[index % nodes]
        label = ("rust", "blight", "leaf_spot")[node // 20 % 3] if node % 20 < 2 else "healthy"
        status = "unsure" if rng.random() < 0.05 else None
        one = field.record(label, status=status, at=now - span * (1 - index / count))
        sent.append(field.batch(f"node-{node}", one))
    return sent


def packet(kind, body):
    size, header = len(body), bytearray([kind])
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + body


def text(value):
    return len(value).to_bytes(2) + value.encode()


def blast(port, sent, process, *, receipts):
    """Play all the nodes on one socket, with packets made beforehand so that it costs little.

    Gives the messages a second, and the process's CPU microseconds for each.
    """
    stream = memoryview(
        b"".join(
            packet(0x32, text(topic) + (index % 65535 + 1).to_bytes(2) + payload)
            for index, (topic, payload) in enumerate(sent)
        )
    )
    awaited = {messages.digest(*one).encode() for one in sent}
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(packet(0x10, text("MQTT") + bytes([4, 2, 0, 0]) + text("nodes")))
        link.sendall(packet(0x82, b"\0\1" + text("leafwatch/+/down/receipt") + b"\0"))
        link.recv(9, socket.MSG_WAITALL)  # the two acknowledgements
        link.setblocking(False)
        watched, tail = psutil.Process(process.pid), b""
        began, cpu = time.perf_counter(), sum(watched.cpu_times()[:2])
        while awaited:
            sources = [link] if receipts else [link, process.stdout]
            readable, writable, _ = select.select(sources, [link] if stream else [], [], 120)
            assert readable or writable, f"{len(awaited)} messages were never receipted"
            if process.stdout in readable:
                break
            if writable:
                stream = stream[link.send(stream) :]
            if readable:
                tail = tail[-21:] + link.recv(2**20)
                awaited.difference_update(re.findall(rb'"([0-9a-f]{20})(?=")', tail))
                time.sleep(0.005)
        seconds, cpu = time.perf_counter() - began, sum(watched.cpu_times()[:2]) - cpu
    return len(sent) / seconds, 1e6 * cpu / len(sent)


def bare(port, sent):
    command = [sys.executable, "-c", BARE, str(port), str(len(sent))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            return blast(port, sent, process, receipts=False)
        finally:
            process.terminate()


@contextmanager
def collector(site):
    with (
        field.running("server", "run", "--data", site.folder, "--port", 0) as process,
        httpx.Client(base_url=field.address_of(process), trust_env=False, timeout=60) as client,
    ):
        wait_until(lambda: client.get("/health").is_success)
        yield process, client


def race(site, second_broker, options, rng):
    """Both in turn, each on a broker of its own; gives the median ratio."""
    ratios = []
    with collector(site) as (process, _):
        for _ in range(options.rounds):
            sent, before = traffic(options.nodes, options.messages, rng), field.stored(site)
            theirs = bare(second_broker.port, sent)
            ours = blast(site.settings.broker.port, sent, process, receipts=True)
            assert field.stored(site) == before + len(sent)
            ratios.append(ours[0] / theirs[0])
            print(
                f"  on {before:>9,} stored: bare {theirs[0]:6.0f}/s ({theirs[1]:.0f} us of CPU "
                f"each), collector {ours[0]:6.0f}/s ({ours[1]:.0f} us)",
                flush=True,
            )
    return round(statistics.median(ratios), 2)


def fill(site, options, rng):
    """Copy today back over a season, sums and all, until there are enough diagnoses."""
    while (short := options.diagnoses // DAYS - field.stored(site)) > 0:
        field.feed(site, *traffic(options.nodes, min(short, 20_000), rng))
    today = field.stored(site)
    with closing(sqlite3.connect(site.database.file)) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -800000")
        for back in range(1, -(-options.diagnoses // today)):
            new_id = f"printf('%08x', (at - {back * DAY}) / 60) || substr(record_id, 9)"
            db.execute(
                f"INSERT INTO diagnoses SELECT NULL, {new_id}, node, tree_id, at - {back * DAY}, "
                f"dated, received_at - {back * DAY}, status, label, severity, model_id, "
                f"pictured, NULL, CAST(replace(record, record_id, {new_id}) AS BLOB) "
                f"FROM diagnoses WHERE id <= {today}"
            )
            for table in ("tree_days", "block_days", "sightings"):
                names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                moved = {"day": f"day - {back}", "last_at": f"last_at - {back * DAY}"}
                columns = ", ".join(moved.get(name, name) for name in names)
                db.execute(
                    f"INSERT INTO {table} SELECT {columns} FROM {table} "
                    f"WHERE day = {day_of(time.time())}"
                )
            if back % 20 == 0:
                db.commit()
        db.commit()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def time_pages(site, options):
    """The median of five requests for each, in milliseconds."""
    for index in range(200):
        one, sent = field.pictured(f"node-{index * 10 % options.nodes}", "rust")
        field.feed(site, *sent)
    with site.database.writing() as db:
        token = accounts.add_token(db, "benchmark", "admin")
    times = {}
    with collector(site) as (process, client):
        client.headers["Authorization"] = f"Bearer {token}"
        wait_until(lambda: client.get("/api/v1/alerts").json(), 120, "the first alerts")
        watched = psutil.Process(process.pid)
        for path in PAGES.split():
            cpu = sum(watched.cpu_times()[:2])
            answers = [client.get(path.format(record=one.id)).raise_for_status() for _ in range(5)]
            cpu = (sum(watched.cpu_times()[:2]) - cpu) / 5
            each = [1000 * answer.elapsed.total_seconds() for answer in answers]
            times[path] = statistics.median(each)
            print(f"  {times[path]:5.0f} ms (first {each[0]:4.0f}, CPU {1000 * cpu:3.0f})  {path}")
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    defaults = {
        "nodes": 10_000,
        "blocks": 20,
        "messages": 50_000,
        "rounds": 3,
        "diagnoses": 5_000_000,
    }
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        brokers = [Mosquitto(Path(scratch, name)) for name in ("ours", "theirs")]
        for broker in brokers:  # as `server init` has it
            broker.config.write_text(broker.config.read_text() + "max_inflight_messages 1000\n")
        write_settings(Path(scratch), Settings(broker=Broker(port=brokers[0].port)))
        with brokers[0], brokers[1], Site.open(Path(scratch)) as site:
            with site.database.writing() as db:
                for node in range(options.nodes):
                    block = f"Block {node * options.blocks // options.nodes + 1}"
                    orchard.place(db, f"node-{node}", block, f"Tree {node}")
            print(f"Ingest from {options.nodes:,} nodes", flush=True)
            ratio = race(site, brokers[1], options, rng)
            fill(site, options, rng)
            size = field.stored(site)
            print(f"Pages at {size:,} diagnoses", flush=True)
            times = time_pages(site, options)
            print("Ingest again", flush=True)
            ratio_when_full = race(site, brokers[1], options, rng)
    slowest = max(times, key=times.get)
    result = {"ratio_to_bare": ratio, "ratio_when_full": ratio_when_full}
    result |= {"slowest_page_ms": round(times[slowest]), "slowest_page": slowest}
    print(json.dumps(result | {"nodes": options.nodes, "diagnoses": size}))


if __name__ == "__main__":
    main()
