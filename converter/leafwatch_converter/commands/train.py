"""Train a model on your own photos."""

import argparse
from pathlib import Path

from leafwatch.errors import LeafwatchError
from leafwatch.text import table
from leafwatch_converter.evaluation import terminal
from leafwatch_converter.training import DEFAULT_METHOD, train


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch train", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder of photos per class")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the bundle to write"
    )
    parser.add_argument(
        "--method",
        default=DEFAULT_METHOD,
        metavar="NAME",
        help="head (default), fine-tune, or a published method",
    )
    parser.add_argument(
        "--from",
        dest="base",
        metavar="NAME|FILE",
        help="the model to build on or correct (default: any)",
    )
    parser.add_argument(
        "--healthy", metavar="CLASS", help="the healthy class, unless its folder is called healthy"
    )
    parser.add_argument(
        "--crop",
        metavar="NAME",
        help="the crop's name (default: that of the model corrected, or the file's)",
    )
    parser.add_argument(
        "--subject", choices=["leaf", "fruit"], help="what the photos show (default: as for --from)"
    )
    parser.add_argument(
        "--option",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting of the method",
    )
    options = parser.parse_args(argv)
    if options.out.is_dir():
        raise LeafwatchError(f"{options.out} is a folder: --out names the file to write")
    options.out.parent.mkdir(parents=True, exist_ok=True)

    trained = train(
        options.folder,
        name=options.out.stem,
        method=options.method,
        base=options.base,
        healthy=options.healthy,
        crop=options.crop,
        subject=options.subject,
        options=dict(options.option),
    )
    trained.bundle.write(options.out)
    if trained.report:
        print(f"On held-out photos:\n\n{terminal.describe(trained.report)}\n")
    if trained.report and trained.before:
        old, new = trained.before.figures(), trained.report.figures()
        print(
            table(
                [
                    ["held-out corrections", "old model", "new model"],
                    *([name, old.get(name), new[name]] for name in new),
                ]
            ),
            end="\n\n",
        )
    print(
        *trained.bundle.manifest.card.notes,
        f"Wrote {options.out}, which passed its known-answer test.",
        sep="\n",
    )
    return 0
