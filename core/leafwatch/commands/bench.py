"""Time a model on this machine, as a node would run it."""

import argparse
import json
from pathlib import Path

import msgspec

from leafwatch.text import table
from leafwatch.timing import time_model


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch bench", description=__doc__)
    parser.add_argument(
        "photos", nargs="*", type=Path, metavar="PHOTO", help="default: drawn leaves at three sizes"
    )
    parser.add_argument("--model", default="any", metavar="NAME|FILE")
    parser.add_argument("--leaves-across", type=float, metavar="N", help="for the photos given")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    options = parser.parse_args(argv)
    timings = time_model(options.model, options.photos, options.leaves_across)
    if options.json:
        print(json.dumps(msgspec.to_builtins(timings)))
    else:
        rows = [[job.name, job.regions, f"{job.milliseconds:.1f}"] for job in timings.jobs]
        print(table([["photo to class and mask, one core", "regions", "ms"], *rows]))
        print(
            f"\nStart to first diagnosis: {timings.start_seconds:.2f} s, "
            f"at {timings.start_peak_mb} MB."
        )
    return 0
