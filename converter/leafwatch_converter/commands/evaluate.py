"""Measure a model on labelled photos."""

import argparse
import sys
from pathlib import Path

import msgspec

from leafwatch.bundle import find_bundle
from leafwatch.files import write_atomically
from leafwatch_converter.evaluation import page, terminal
from leafwatch_converter.evaluation.outcomes import judge_all
from leafwatch_converter.evaluation.report import summarise
from leafwatch_converter.folders import read_folder
from leafwatch_converter.splits import named_split


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch evaluate", description=__doc__)
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="a folder per class, or images/ and masks/"
    )
    parser.add_argument("--model", default="any", metavar="NAME|FILE")
    parser.add_argument(
        "--leaves-across", type=float, metavar="N", help="as for `leafwatch diagnose`"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--html",
        type=Path,
        metavar="FILE",
        help="also write a report with the worst mistakes pictured",
    )
    options = parser.parse_args(argv)

    bundle, photos = find_bundle(options.model), read_folder(options.folder)
    if held := named_split(photos):
        photos = held
        print(f"Measuring on the {held[0].split} split alone.", file=sys.stderr)
    outcomes = judge_all(photos, bundle, leaves_across=options.leaves_across)
    report = summarise(outcomes, bundle)
    print(msgspec.json.encode(report).decode() if options.json else terminal.describe(report))
    if options.html:
        write_atomically(
            options.html,
            page.render(report, outcomes, bundle, options.leaves_across).encode(errors="replace"),
        )
    return 1 if report.errors else 0
