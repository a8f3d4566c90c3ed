"""Measure a real node's memory (PSS, with its child processes) over many captures, and idle CPU.

Three runs, each over TLS: small photos from a folder, to show any growth; full-size canopy frames
from the fake picamera2 in its own process, for the peak; and a node that waits. Libraries that
other processes share lower PSS, so the resident size is given too. The last line is JSON.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from leafwatch.photos import Photo, encode_jpeg, resize
from tests.device.rig import NodeProcess, Peer, Sensor, branch, leaf, tls_broker

BATCH = 100


def megabytes(node):
    """PSS and resident size, summed over the node and its children."""
    daemon, sizes = psutil.Process(node.process.pid), []
    for process in (daemon, *daemon.children(recursive=True)):
        with suppress(psutil.Error):
            # A child that has yet to exec shows its parent's memory as its own.
            if process is daemon or process.cmdline() != daemon.cmdline():
                sizes.append(process.memory_full_info())
    return sum(size.pss for size in sizes) / 1e6, sum(size.rss for size in sizes) / 1e6


def growth(node, captures):
    for label in ("healthy", "leaf_spot"):
        (node.folder / f"{label}.jpg").write_bytes(leaf(label, side=256))
    node.start()
    resident = []
    for start in range(0, captures, BATCH):
        for index in range(start, start + BATCH):
            label = "healthy" if index % 10 else "leaf_spot"
            (node.photos / f"{index}.jpg").symlink_to(node.folder / f"{label}.jpg")
        node.wait_for_log(".jpg: ", start + BATCH)
        resident.append(megabytes(node)[1])
        for photo in node.photos.iterdir():
            photo.unlink()
    tenth = max(1, len(resident) // 10)
    by_tenth = [statistics.median(resident[i : i + tenth]) for i in range(0, len(resident), tenth)]
    return {"captures": captures, "resident_mb_by_tenth": [round(mb, 1) for mb in by_tenth]}


def peak(node, captures):
    node.start()
    samples = []
    while node.log.read_text().count("frame: ") < captures:
        assert node.process.poll() is None, node.log.read_text()
        samples.append(megabytes(node))
        time.sleep(0.05)
    pss, resident = (round(max(sizes), 1) for sizes in zip(*samples, strict=True))
    return {"camera_captures": captures, "peak_pss_mb": pss, "peak_resident_mb": resident}


def idle(node, seconds):
    def cpu_seconds():
        threads = Path(f"/proc/{node.process.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    node.start().wait_for_log("frame: ")
    node.wait_for_log("connected")
    time.sleep(5)
    before = cpu_seconds()
    time.sleep(seconds)
    return {"idle_cpu_percent": round(100 * (cpu_seconds() - before) / seconds, 3)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--captures", type=int, default=10_000)
    parser.add_argument("--camera-captures", type=int, default=30)
    parser.add_argument("--idle-seconds", type=float, default=120)
    options = parser.parse_args()
    result, canopy = {}, Photo(branch("leaf_spot", across=6, down=3)).pixels()
    with tempfile.TemporaryDirectory() as name, tls_broker(Path(name, "broker")) as broker:
        sensor = Sensor(name, encode_jpeg(resize(canopy, 2304, 1296)))
        camera = {"leaves_across": 6.6}
        runs = (
            (growth, options.captures, {}),
            (peak, options.camera_captures, {"camera": camera}),
            (
                idle,
                options.idle_seconds,
                {"camera": camera, "schedule": {"interval_seconds": 1800}},
            ),
        )
        for measure, size, tables in runs:
            folder = Path(name, measure.__name__)
            node = NodeProcess(folder, broker.tls_port, broker={"ca": broker.ca}, **tables)
            node.env |= sensor.env
            with closing(Peer(broker.port)):
                try:
                    result |= measure(node, size) if size else {}
                finally:
                    node.stop()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
