"""Send diagnoses from a real node through Mosquitto to the real collector while things break.

The last line is JSON. Each photo has its own name, so a photo with no row in the collector's
database was lost, and one with two rows was doubled, under one record id or two.
"""

import argparse
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.broker import Mosquitto, wait_until
from tests.device.rig import NodeProcess, Relay, leaf

FAULTS = ("kill_node", "kill_broker", "kill_collector", "cut_link", "lose_sessions", "jump_clock")


class Orchard:
    def __init__(self, folder, stack, rng):
        self.folder, self.rng, self.offered = folder, rng, 0
        self.broker = stack.enter_context(Mosquitto(folder / "broker"))
        self.relay = stack.enter_context(closing(Relay(self.broker.port)))
        self.data = folder / "collector"
        self.data.mkdir()
        (self.data / "server.toml").write_text(f"[broker]\nport = {self.broker.port}\n")
        self.start_collector()
        stack.callback(self.stop_collector)
        self.node = NodeProcess(folder / "node", self.relay.port, data={"monthly_mb": 5})
        self.node.skew_clock(0)
        self.node.start()
        stack.callback(self.node.stop, kill=True)
        self.leaves = [folder / "healthy.jpg", folder / "leaf_spot.jpg"]
        for path in self.leaves:
            path.write_bytes(leaf(path.stem, side=256))

    def start_collector(self):
        command = ["-m", "leafwatch", "server", "run", "--data", self.data, "--port", "0"]
        with open(self.folder / "collector.log", "wb") as log:
            self.collector = subprocess.Popen([sys.executable, *command], stdout=log, stderr=log)

    def stop_collector(self):
        self.collector.kill()
        self.collector.wait()

    def wait_for_collector(self):
        log = self.folder / "collector.log"
        wait_until(lambda: "The dashboard is at" in log.read_text(), 180, f"the collector: {log}")

    def offer(self, count):
        batch = Path(tempfile.mkdtemp(dir=self.folder))
        for index in range(count):
            (batch / f"{index}.jpg").symlink_to(self.rng.choices(self.leaves, (9, 1))[0])
        batch.rename(self.node.photos / batch.name)
        self.offered += count

    def count_on_node(self, rows):
        assert self.node.process.poll() is None, self.node.log.read_text()[-2000:]
        with closing(sqlite3.connect(self.node.state / "outbox.sqlite", timeout=60)) as outbox:
            return outbox.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    def wait_for_diagnoses(self, count):
        wait_until(lambda: self.count_on_node("seen") >= count, 600, f"{count} diagnoses")

    def drain(self):
        """What has not arrived by the end of this counts as lost."""
        with suppress(AssertionError):
            wait_until(lambda: not self.count_on_node("records WHERE receipted_at IS NULL"), 180)

    def stored(self, query):
        with closing(sqlite3.connect(self.data / "leafwatch.db", timeout=60)) as database:
            return database.execute(query).fetchall()

    def outage(self):
        time.sleep(self.rng.uniform(0, 1))

    def kill_node(self):
        self.node.stop(kill=True)
        self.node.start()

    def kill_broker(self):
        self.broker.stop(kill=True)
        self.outage()
        self.broker.start()

    def kill_collector(self):
        self.wait_for_collector()
        self.stop_collector()
        self.start_collector()

    def cut_link(self):
        """First silently, so that messages and receipts vanish in flight."""
        self.relay.swallows = True
        self.outage()
        self.relay.is_cut = True
        self.relay.drop_connections()
        self.outage()
        self.relay.is_cut = self.relay.swallows = False

    def lose_sessions(self):
        self.broker.lose_sessions()

    def jump_clock(self):
        self.node.skew_clock(self.rng.uniform(-400, 400) * 86400)


def run(folder, diagnoses, fault_count, seed):
    rng, began = random.Random(seed), time.time()
    plan = [FAULTS[index % len(FAULTS)] for index in range(fault_count)]
    rng.shuffle(plan)
    with ExitStack() as stack:
        orchard = Orchard(folder, stack, rng)
        orchard.wait_for_collector()
        orchard.node.wait_for_log("connected")
        for step, fault in enumerate(plan, 1):
            before = orchard.offered
            orchard.offer(diagnoses * step // fault_count - before)
            orchard.wait_for_diagnoses(rng.randint(before, orchard.offered))
            getattr(orchard, fault)()
            print(f"{step:4} {fault:15} {orchard.offered} offered", file=sys.stderr)
        orchard.offer(diagnoses - orchard.offered)
        orchard.wait_for_diagnoses(diagnoses)
        orchard.wait_for_collector()
        orchard.drain()
        rows = orchard.stored("SELECT record, dated, at FROM diagnoses")
        offered = {str(p.relative_to(orchard.node.photos)) for p in orchard.node.photos.glob("*/*")}
    copies = Counter(json.loads(record)["source"] for record, _, _ in rows)
    return {
        "sent": len(offered),
        "faults": len(plan),
        "lost": len(offered - set(copies)),
        "doubled": copies.total() - len(copies),
        "misdated": sum(not began - 120 < at < time.time() + 120 for _, _, at in rows),
        "flagged": sum(not dated for _, dated, _ in rows),
        "by_kind": Counter(plan),
        "seconds": round(time.time() - began),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diagnoses", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = run(Path(folder), options.diagnoses, options.faults, options.seed)
    print(json.dumps(result))
    return int(any(result[key] for key in ("lost", "doubled", "misdated")))


if __name__ == "__main__":
    sys.exit(main())
