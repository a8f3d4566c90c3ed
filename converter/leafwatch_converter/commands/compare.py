"""Compare the published methods and the default on your own photos."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from leafwatch.bundle import find_bundle
from leafwatch.text import printable, table
from leafwatch_converter.commands.train import setting
from leafwatch_converter.folders import read_folder
from leafwatch_converter.methods import NAMES
from leafwatch_converter.methods.comparison import (
    Result,
    check_methods,
    compare,
    divide,
    of_classes,
)
from leafwatch_converter.training import LEAST_PHOTOS, plan


def main(argv: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.folds < 1:
        parser.error("--folds must be 1 or more")
    if options.per_class is not None and options.per_class < LEAST_PHOTOS:
        parser.error(f"--per-class must be {LEAST_PHOTOS} or more")
    chosen: dict[str, dict[str, str]] = {name: {} for name in options.methods or NAMES}
    for key, value in options.option:
        method, _, name = key.partition(".")
        if method not in chosen:
            parser.error(f"--option {key} must start with a method compared: {', '.join(chosen)}")
        chosen[method][name] = value
    check_methods(chosen)

    photos = read_folder(options.folder)
    photos = of_classes(photos, options.classes) if options.classes else photos
    job = plan(photos, find_bundle(options.base), healthy=options.healthy)
    splits = divide(job, options.folds, options.per_class)
    print(
        f"Folds: {len(splits)}, with {len(splits[0][0])} photos to train on in the first; "
        f"{sum(len(held) for _, held in splits)} photos are measured.",
        file=sys.stderr,
    )
    results = []
    try:
        for result in compare(job, splits, chosen):
            if options.json:
                print(msgspec.json.encode(result).decode(), flush=True)
            else:
                print(f"Finished {result.method}.", file=sys.stderr)
                results.append(result)
    finally:  # one method's failure must not cost the hours that the others took
        if results:
            print(_described(results))
    return 0


def _parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",") if name.strip()]

    parser = argparse.ArgumentParser("leafwatch compare", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a folder of photos per class")
    add(
        "--methods",
        type=names,
        action="extend",
        metavar="NAME,...",
        help=f"to set beside the default method (default: {', '.join(NAMES)})",
    )
    add(
        "--folds",
        type=int,
        default=3,
        metavar="N",
        help="grouped folds (default: 3); 1 holds out what `train` does",
    )
    add("--classes", type=names, metavar="CLASS,...", help="use only these classes")
    add("--per-class", type=int, metavar="N", help="train on at most N photos of each class")
    add("--from", dest="base", default="any", metavar="NAME|FILE", help="the model to build on")
    add("--healthy", metavar="CLASS", help="the healthy class, unless it is called healthy")
    add(
        "--option",
        type=setting,
        action="append",
        default=[],
        metavar="METHOD.KEY=VALUE",
        help="a setting of one method",
    )
    add("--json", action="store_true", help="print one JSON object a line, one per method")
    return parser


def _described(results: Sequence[Result]) -> str:
    rows: list[list[object]] = [
        ["method", "balanced accuracy", "answered", "lesion IoU", "size", "latency", "training"]
    ]
    for result in results:
        report = result.report
        rows.append(
            [
                result.method,
                report.balanced_accuracy.percent() if report.balanced_accuracy else None,
                f"{report.answered.value:.0%}" if report.answered else None,
                report.lesion_iou.decimal() if report.lesion_iou else None,
                f"{result.megabytes:.1f} MB",
                f"{result.milliseconds:.0f} ms",
                f"{result.training_seconds:.0f} s",
            ]
        )
    notes = [printable(f"{result.method}: {note}") for result in results for note in result.notes]
    key = "In brackets, 95% intervals. Times are processor time, for one photo and for one fold."
    return "\n".join([table(rows), "", key, *notes])
