"""Run a small orchard on this machine: a broker, the collector and three nodes."""

import argparse
import math
from pathlib import Path

from leafwatch.errors import LeafwatchError
from leafwatch.text import printable
from leafwatch_server.stopping import stop_signal


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch demo", description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, metavar="DIR", help="your own photos, in place of drawn leaves")
    add("--model", metavar="NAME|FILE", help="the model for --photos (default: any)")
    add("--port", type=int, metavar="N", help="the dashboard's (default: 8000, or any if taken)")
    add("--seconds", type=float, default=math.inf, metavar="N", help="stop after this long")
    options = parser.parse_args(argv)
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    if options.model not in (None, "demo") and not options.photos:
        parser.error("--model needs --photos: only the demo model knows drawn leaves")
    stop = stop_signal()
    from leafwatch_server.demo.orchard import run_demo  # slow, so only once Ctrl-C is safe

    stored = run_demo(
        **vars(options), stop=stop, say=lambda line: print(printable(line), flush=True)
    )
    if not stored:
        raise LeafwatchError("no diagnosis was stored before it stopped: give it longer")
    print(f"{stored} diagnoses were stored.")
    return 0
