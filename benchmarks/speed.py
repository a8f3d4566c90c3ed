"""Photo file to class and mask on one core, beside Ultralytics, interleaved in one run.

The last line is JSON. The peer gets a virtual environment of its own on the first run.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from leafwatch.text import table

ROOT = Path(__file__).resolve().parents[1]
CORES = sorted(os.sched_getaffinity(0))
QUIET_PEER = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}


class Side:
    def __init__(self, python, name, work):
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            ["taskset", "-c", str(CORES[-1]), python, ROOT / "benchmarks/speed_worker.py", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=(work / "workers.log").open("a"),
            text=True,
            cwd=work,
            env={**os.environ, **QUIET_PEER, "YOLO_CONFIG_DIR": str(work), "OMP_NUM_THREADS": "1"},
        )

    def ask(self, file, across=None, tiles=None):
        job = {"file": str(file), "across": across, "tiles": tiles}
        print(json.dumps(job), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, "a worker stopped: see workers.log in the work folder"
        return json.loads(answer)

    def close(self):
        self.process.communicate()


def twelve_megapixels(photo, file):
    """A real leaf enlarged, with sensor noise so that the file is as heavy as a camera's."""
    large = cv2.resize(cv2.imread(str(photo)), (4000, 3000), interpolation=cv2.INTER_CUBIC)
    noise = np.random.default_rng(0).normal(0, 3.5, (3000, 4000, 1)).astype(np.float32)
    cv2.imwrite(
        str(file), np.clip(large + noise, 0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92]
    )
    return file


def interleaved(ours, peer, files, across=None, *, same_tiles=False):
    """Mean milliseconds a photo for each side, less the slowest tenth."""
    pairs = []
    for file in files:
        answer = ours.ask(file, across)
        tiles = answer["boxes"] if same_tiles else None
        pairs.append((answer["seconds"], peer.ask(file, tiles=tiles)["seconds"]))
    kept = len(pairs) - len(pairs) // 10
    return [1000 * statistics.mean(sorted(side)[:kept]) for side in zip(*pairs, strict=True)]


def folder_seconds(folders, model, cores):
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "leafwatch"]
    started = time.perf_counter()
    subprocess.run(
        [*command, "diagnose", *folders, "--model", model, "--json"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--work", type=Path, default=ROOT / "build/speed")
    parser.add_argument("--peer", type=Path, help="a virtual environment that has Ultralytics")
    parser.add_argument("--model", default="mango")
    parser.add_argument("--quick", action="store_true", help="skip the canopy and the folder")
    options = parser.parse_args()
    work, data = options.work.resolve(), options.data.resolve()
    work.mkdir(parents=True, exist_ok=True)
    python = (options.peer or work / "peer").absolute() / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run(
            [
                python,
                "-m",
                "pip",
                "install",
                "-q",
                "ultralytics",
                "onnx",
                "onnxruntime",
                "onnxslim",
            ],
            check=True,
        )
    small = [
        f for f in sorted(data.glob("mango/test/*/*")) if cv2.imread(str(f)).size == 320 * 240 * 3
    ][::2]
    large = twelve_megapixels(
        data / next(f for f in small if f.parent.name == "healthy"), work / "leaf-12mp.jpg"
    )

    def start(side):
        return Side(python if side == "peer" else sys.executable, side, work)

    def cold(side):
        worker = start(side)
        worker.ask(small[0])
        seconds = time.perf_counter() - worker.started
        peak = worker.ask(large, 1)["peak_mb"]
        worker.close()
        return seconds, peak

    ours, peer = start(options.model), start("peer")
    interleaved(ours, peer, small[:5])
    rows = {
        "small_photo_ms": interleaved(ours, peer, small),
        "12mp_leaf_ms": interleaved(ours, peer, [large] * 10, 1),
    }
    if not options.quick:
        rows["12mp_canopy_ms"] = interleaved(
            ours, peer, [data / "canopy/mango-12mp.jpg"], 12, same_tiles=True
        )
    ours.close()
    peer.close()
    starts = np.median([[cold(side) for side in (options.model, "peer")] for _ in range(3)], axis=0)
    rows["start_seconds"], rows["peak_mb"] = starts.T.tolist()
    figures = {
        name: {"leafwatch": round(a, 2), "peer": round(b, 2), "ratio": round(b / a, 2)}
        for name, (a, b) in rows.items()
    }
    print(
        table(
            [
                ["", "leafwatch", "peer", "ratio"],
                *([name, *row.values()] for name, row in figures.items()),
            ]
        )
    )
    if not options.quick:
        folders = [data / "mango/test", data / "apple/test", data / "mango/val"]
        one, two = (folder_seconds(folders, options.model, CORES[:count]) for count in (1, 2))
        figures["two_cores_over_one"] = round(one / two, 2)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
