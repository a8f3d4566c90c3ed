"""Take a model's speed and memory on the machine at hand."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from msgspec import Struct

from leafwatch import load_model
from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg, resize
from leafwatch.pipeline.model import Model

_SECONDS_A_JOB = 1.5


class Job(Struct, frozen=True):
    name: str
    regions: int
    milliseconds: float


class Timings(Struct, frozen=True):
    jobs: list[Job]
    start_seconds: float
    start_peak_mb: int


def time_model(name: str, photos: Sequence[Path], leaves_across: float | None) -> Timings:
    cv2.setNumThreads(1)
    model = load_model(name)
    leaf = draw_leaf(1, "leaf_spot", side=320).pixels
    small = encode_jpeg(leaf[40:280])
    with tempfile.NamedTemporaryFile(suffix=".jpg") as file:
        Path(file.name).write_bytes(small)
        started = time.perf_counter()
        command = [sys.executable, "-m", "leafwatch", "diagnose", file.name, "--model", name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        start_seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss  # bytes on macOS, else kilobytes
    if photos:
        jobs = [_time(model, str(photo), photo.read_bytes(), leaves_across) for photo in photos]
    else:
        jobs = [
            _time(model, "320 x 240, one leaf", small, None),
            _time(model, "12 MP, one leaf", encode_jpeg(resize(leaf, 4000, 3000), 95), 1),
            _time(model, "5 MP, 8 leaves across", encode_jpeg(np.tile(leaf, (6, 8, 1)), 90), 8),
        ]
    return Timings(jobs, round(start_seconds, 3), peak >> (20 if sys.platform == "darwin" else 10))


def _time(model: Model, name: str, photo: bytes, leaves_across: float | None) -> Job:
    seconds: list[float] = []
    while sum(seconds) < _SECONDS_A_JOB:
        started = time.perf_counter()
        diagnosis = model.diagnose(photo, leaves_across=leaves_across)
        seconds.append(time.perf_counter() - started)
    return Job(name, len(diagnosis.regions), round(1000 * statistics.median(seconds), 2))
