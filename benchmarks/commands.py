"""Time the commands, pages and API routes at a usual size and at ten times that.

It follows the manual's order: diagnose, train, convert, init, enrol, run a node, correct, roll out.
The last line is JSON.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import date
from pathlib import Path

import cv2
import numpy as np
import psutil
import skops.io
from ingest import PAGES, collector, traffic
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leafwatch.text import table
from leafwatch_converter.methods import NAMES
from leafwatch_server.site import Site
from leafwatch_server.store import accounts
from tests.broker import Mosquitto, free_port, wait_until
from tests.server import field

ROOT = Path(__file__).resolve().parents[1]
# A child's peak memory starts from its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""
DOWNLOADS = "/export/diagnoses.csv /export/sprays.csv /review/corrections.zip /fleet/rollouts/1"
STAND_INS = {
    "sidnet-bgwo": "--option darknet=none --option alexnet=none",
}


class Trial:
    """One size of every job, in a folder of its own."""

    def __init__(self, folder, data, scale):
        self.folder, self.data, self.scale, self.figures = folder, data, scale, {}

    def run(self, line, name=None):
        command = [sys.executable, "-S", "-c", METER, sys.executable, "-m", "leafwatch"]
        used = subprocess.check_output([*command, *line.split()], cwd=self.folder)
        self.note(name or line.split(" --")[0], *map(float, used.split()))

    def note(self, name, seconds, megabytes):
        self.figures[name] = seconds, megabytes
        print(f"{self.scale}x {name}: {seconds:.3f} s, {megabytes:.0f} MB", file=sys.stderr)

    def photos(self, name, per_class, classes="*"):
        for kind in self.data.glob(f"apple/train/{classes}"):
            (self.folder / name / kind.name).mkdir(parents=True)
            for photo in sorted(kind.iterdir())[: per_class * self.scale]:
                shutil.copy(photo, self.folder / name / kind.name)

    def large_photo(self):
        """1.2 megapixels for each step of the scale."""
        leaf = cv2.imread(str(min(self.data.glob("apple/val/rust/*"))))
        size = [round(side * self.scale**0.5) for side in (1265, 949)]
        cv2.imwrite(str(self.folder / "leaf.jpg"), cv2.resize(leaf, size))
        return self.folder / "leaf.jpg"


def models(trial):
    trial.photos("photos", 20)
    trial.photos("fixes", 4)
    trial.large_photo()
    trial.run("models")
    trial.run("diagnose photos --model apple --csv found.csv")
    trial.run("diagnose photos --masks m --overlays o", "diagnose photos, with pictures")
    trial.run("diagnose leaf.jpg --masks m --overlays o --explain e")
    trial.run("train photos --out own.leafwatch")
    trial.run("train fixes --from apple --out apple-2.leafwatch")
    trial.run("evaluate photos --model own.leafwatch --html report.html")
    trial.run("features photos --out features.npz")
    rows = np.load(trial.folder / "features.npz")
    head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    skops.io.dump(head.fit(rows["features"], rows["labels"]), trial.folder / "head.skops")
    trial.run("convert head.skops --photos photos --out converted.leafwatch")


def methods(trial):
    trial.photos("few", 10, "[hr]*")
    for name in NAMES:
        line = f"train few --method {name} {STAND_INS.get(name, '')} --out {name}.leafwatch"
        trial.run(line, f"train by {name}")
        trial.run(f"diagnose few --model {name}.leafwatch", f"diagnose by {name}")


def orchard(trial):
    nodes, folder, port = 100 * trial.scale, trial.folder / "orchard", free_port()
    rows = [f"node-{n},Block {n // 50},{n},apple" for n in range(nodes)]
    (trial.folder / "nodes.csv").write_text("\n".join(["node,block,tree,crop", *rows]))
    ports = f"--broker-port {port} --local-port {free_port()}"
    trial.run(f"server init --data orchard --host localhost {ports}")
    trial.run("fleet enroll nodes.csv --data orchard")
    broker = Mosquitto(trial.folder / "log", port=port, config=folder / "broker/mosquitto.conf")
    with broker, Site.open(folder) as site:
        for _ in range(trial.scale):
            field.feed(site, *traffic(nodes, 20_000, random.Random(0)))
        pictured = [field.pictured(f"node-{n}", "rust") for n in range(nodes)]
        field.feed(site, *(message for _, sent in pictured for message in sent))
        with collector(site) as (process, client):
            with site.database.writing() as db:
                token = accounts.add_token(db, "benchmark", "admin")
            client.headers["Authorization"] = f"Bearer {token}"
            node(trial)
            trial.run("fleet list --data orchard")
            trial.run("fleet rollout any --all --data orchard")
            wait_until(lambda: client.get("/api/v1/alerts").json(), 120, "the first alerts")
            web(trial, psutil.Process(process.pid), client, [one.id for one, _ in pictured])
            for action in ("status", "pause", "resume", "rollback"):
                trial.run(f"fleet {action} --data orchard")
            trial.run("server corrections --data orchard --out corrections")
            trial.run("server backup --data orchard --out backup.zip")
    trial.run("server restore backup.zip --data restored")


def node(trial):
    trial.photos("camera", 4)
    enrolled = (trial.folder / "orchard/nodes/node-1.toml").read_text()
    (trial.folder / "node.toml").write_text(
        f'state = "state"\n{enrolled}\n[camera]\nkind = "folder"\nfolder = "camera"\n'
    )
    trial.run("node check --config node.toml")
    trial.run("node run --once --config node.toml")


def web(trial, process, client, records):
    def ask(name, method, path, **sent):
        times = []
        for _ in range(3):
            began = time.perf_counter()
            answer = client.request(method, path, **sent)
            assert not answer.is_error, answer.text
            times.append(time.perf_counter() - began)
        trial.note(name, statistics.median(times), process.memory_info().rss / 2**20)

    photo = {"files": {"photo": ("leaf.jpg", trial.large_photo().read_bytes())}}
    for path, sent in {
        "/check": photo,
        "/api/v1/check": photo,
        "/api/v1/reviews": {"json": [{"record": r, "region": 0, "label": "rust"} for r in records]},
        "/api/v1/sprays": {"json": {"block_id": 1, "day": str(date.today()), "product": "lime"}},
        "/api/v1/alerts/1/acknowledge": {},
        "/api/v1/nodes/node-0/commands": {"json": {"type": "capture"}},
        "/fleet/plan": {"data": {"all": "1", "model": "apple"}},
    }.items():
        ask(f"POST {path}", "POST", path, **sent)
    for path in (*PAGES.split(), *DOWNLOADS.split(), "/api/v1/sprays"):
        ask(f"GET {path}", "GET", path.format(record=records[0]))


def main():
    parts = {part.__name__: part for part in (models, orchard, methods)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append", help="default: all")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    options, found = parser.parse_args(), defaultdict(list)
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            trial = Trial(Path(scratch), options.data.resolve(), scale)
            for name in options.part or parts:
                parts[name](trial)
        for name, figures in trial.figures.items():
            found[name].append(figures)
    growth = {name: round(large[0] / usual[0], 1) for name, (usual, large) in found.items()}
    rows = [
        [name, f"{usual[0]:.3f}", f"{large[0]:.3f}", growth[name], round(usual[1]), round(large[1])]
        for name, (usual, large) in found.items()
    ]
    print(table([["", "seconds", "at 10x", "growth", "MB", "at 10x"], *rows]))
    print(json.dumps(growth))


if __name__ == "__main__":
    main()
