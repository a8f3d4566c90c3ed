"""What a bundle costs to run, taken away from the converter's own gigabyte of libraries."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from leafwatch.bundle import SUFFIX, Bundle
from leafwatch.errors import LeafwatchError
from leafwatch.timing import Timings


@dataclass(frozen=True)
class Footprint:
    milliseconds: float
    """From a photo's file to its diagnosis."""
    megabytes: float
    """The peak of a process that diagnoses one small photo."""


def measure_footprint(bundle: Bundle, photo: Path) -> Footprint:
    """By `leafwatch bench`, in a process that loads only what a node does."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"model{SUFFIX}")
        bundle.write(file)
        options = ["--model", str(file), "--leaves-across", "1", "--json"]
        command = [sys.executable, "-m", "leafwatch", "bench", str(photo.resolve()), *options]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise LeafwatchError(f"the converted model does not run by itself: {cause}")
    timings = msgspec.json.decode(done.stdout, type=Timings)
    return Footprint(timings.jobs[0].milliseconds, timings.start_peak_mb)
