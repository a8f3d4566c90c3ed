"""What nodes would send, and ways to hand it to a collector."""

import json
import queue
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from functools import cache

import msgspec
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from leafwatch import messages, topics
from leafwatch.diagnosis import Diagnosis, Region, Status
from leafwatch.drawn import draw_leaf
from leafwatch.messages import Diagnoses, Heartbeat, PictureChunk, Record
from leafwatch.photos import encode_jpeg, encode_png
from leafwatch_server.collector import intake
from leafwatch_server.store import diagnoses, orchard, summaries
from tests.broker import wait_until

PASSWORD = "a long password"
both_databases = pytest.mark.parametrize("site", ["sqlite", "postgresql"], indirect=True)


def record(
    label="healthy", *, status=None, ago=0, at=None, confidence=0.9, severity=None, **fields
):
    status = Status(status or ("healthy" if label == "healthy" else "diseased"))
    if severity is None:
        severity = 5.0 if status is Status.DISEASED else 0.0
    said = {
        "status": status,
        "label": label,
        "confidence": confidence,
        "severity_percent": severity,
    }
    diagnosis = Diagnosis(
        **said,
        width=96,
        height=96,
        healthy_regions=int(status is Status.HEALTHY),
        diseased_regions=int(status is Status.DISEASED),
        regions=(Region(box=(0, 0, 96, 96), **said),),
    )
    fields = {"model": "demo", "model_id": "first", "diagnosis": diagnosis} | fields
    at = at or time.time() - ago
    return Record(id=messages.new_record_id(at), taken_at=at, **fields)


def batch(node, *records):
    raw = [msgspec.Raw(msgspec.json.encode(one)) for one in records]
    return topics.up(node, topics.DIAGNOSES), messages.encode(Diagnoses(records=raw))


def heartbeat(node, **fields):
    beat = Heartbeat(software="0.1.0", model="demo", model_id="first", **fields)
    return topics.up(node, topics.HEARTBEAT), messages.encode(beat)


def chunks(node, record_id, kind, content, size=1500):
    pieces = [content[start : start + size] for start in range(0, len(content), size)]
    return [
        (topics.up(node, f"picture/{PictureChunk(record_id, kind, n, len(pieces)).levels}"), piece)
        for n, piece in enumerate(pieces)
    ]


@cache
def crop_and_mask():
    leaf = draw_leaf(1, "blight", side=96)
    return encode_jpeg(leaf.pixels), encode_png(leaf.mask)


def pictured(node, *args, **fields):
    """A record, and the messages that carry it with its crop and mask."""
    one, (crop, mask) = record(*args, pictured=0, **fields), crop_and_mask()
    pictures = chunks(node, one.id, "crop", crop) + chunks(node, one.id, "mask", mask)
    return one, [batch(node, one), *pictures]


def outbreak(label="blight", ago=0, nodes=("a", "a", "b")):
    return [batch(node, record(label, ago=ago + n)) for n, node in enumerate(nodes)]


def feed(site, *sent):
    """Take messages in without a broker, and give the digests that were receipted."""
    receipted = []

    def publish(topic, payload, qos):
        receipted.extend(json.loads(payload)["stored"])

    intake.take(site.database, sent, publish)
    return receipted


def plant(site, **places):
    """Nodes by name, each with its block; the tree is the node's name in capitals."""
    with site.database.writing() as db:
        return [orchard.place(db, node, block, node.upper()) for node, block in places.items()]


def ask(site, query, *arguments):
    with site.database.reading() as db:
        return query(db, *arguments)


def stored(site):
    return ask(site, diagnoses.count)


def blocks(site, later=0):
    return {block.name: block for block in ask(site, summaries.blocks, time.time() + later)}


class Listener:
    """An MQTT client that keeps what it hears."""

    def __init__(self, port, *subscriptions):
        self.heard, ready = [], queue.Queue()
        self.client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe([(topic, 1) for topic in subscriptions])
        client.on_subscribe = lambda *_: ready.put(True)
        client.on_message = lambda _, __, m: self.heard.append((m.topic, m.payload))
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", port)
        client.loop_start()
        ready.get(timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.client.disconnect()
        self.client.loop_stop()

    def send(self, *sent):
        for topic, payload in sent:
            self.client.publish(topic, payload, 1)

    def on(self, ending):
        return [json.loads(p) for topic, p in list(self.heard) if topic.endswith(ending) and p]

    def receipted(self):
        return {digest for receipt in self.on("/receipt") for digest in receipt["stored"]}

    def deliver(self, *sent):
        """Send, and send again as a node would, until all are receipted."""
        again_at = 0

        def is_done():
            nonlocal again_at
            receipted = self.receipted()
            left = [one for one in sent if messages.digest(*one) not in receipted]
            if time.monotonic() > again_at:
                self.send(*left)
                again_at = time.monotonic() + 3
            return not left

        wait_until(is_done, what="receipts")


@contextmanager
def running(*arguments, **options):
    """A `leafwatch` process, ended however the test does."""
    command = [sys.executable, "-m", "leafwatch", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)


def address_of(process):
    return re.search(r"http://\S+", process.stdout.readline())[0]


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read()
