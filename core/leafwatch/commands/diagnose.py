"""Diagnose photos of leaves."""

import argparse
import csv
import json
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import msgspec

from leafwatch.bundle import find_bundle
from leafwatch.diagnosis import Diagnosis, Status
from leafwatch.survey import Outputs, survey
from leafwatch.text import percent, spreadsheet_row, table

_COLUMNS = ("status", "label", "confidence", "severity_percent", "incidence_percent", "reason")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch diagnose", description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="photos, or folders of them")
    parser.add_argument(
        "--model", default="any", metavar="NAME|FILE", help="see `leafwatch models` (default: any)"
    )
    parser.add_argument(
        "--leaves-across",
        type=float,
        metavar="N",
        help="about how many leaves span the frame's width (default: estimated)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a spreadsheet")
    parser.add_argument(
        "--masks", type=Path, metavar="DIR", help="write masks: 0 background, 1 leaf, 2 lesion"
    )
    parser.add_argument(
        "--overlays", type=Path, metavar="DIR", help="write the photos with their masks drawn on"
    )
    parser.add_argument(
        "--explain",
        type=Path,
        metavar="DIR",
        help="write each step's picture and the feature values",
    )
    options = parser.parse_intermixed_args(argv)

    results = survey(
        options.paths,
        find_bundle(options.model),
        Outputs(options.masks, options.overlays, options.explain),
        leaves_across=options.leaves_across,
        progress=not (options.json and sys.stdout.isatty()),
    )
    counts: Counter[Status] = Counter()
    rows: list[list[object]] = [["file", "status", "label", "confidence", "severity", "note"]]
    with ExitStack() as stack:
        if options.csv:
            options.csv.parent.mkdir(parents=True, exist_ok=True)
            # The byte-order mark makes Excel read names in other scripts correctly.
            sheet = csv.writer(
                stack.enter_context(
                    options.csv.open(
                        "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
                    )
                )
            )
            sheet.writerow(["file", *_COLUMNS])
        for file, diagnosis in results:
            counts[diagnosis.status] += 1
            if options.csv:
                sheet.writerow(
                    spreadsheet_row([file, *(getattr(diagnosis, name) for name in _COLUMNS)])
                )
            if options.json:
                print(json.dumps({"file": file, **msgspec.to_builtins(diagnosis)}), flush=True)
            else:
                rows.append(_row(file, diagnosis))
    if not options.json:
        print(table(rows))
        if counts.total() > 1:
            print(
                f"\n{counts.total()} photos: "
                + ", ".join(f"{n} {status}" for status, n in counts.most_common())
            )
    return 1 if counts[Status.ERROR] else 0


def _row(file: str, diagnosis: Diagnosis) -> list[object]:
    judged = diagnosis.healthy_regions + diagnosis.diseased_regions
    return [
        file,
        diagnosis.status,
        diagnosis.label,
        None if diagnosis.confidence is None else f"{diagnosis.confidence:.0%}",
        None if diagnosis.severity_percent is None else percent(diagnosis.severity_percent),
        diagnosis.reason
        or (f"{diagnosis.diseased_regions} of {judged} regions diseased" if judged > 1 else ""),
    ]
