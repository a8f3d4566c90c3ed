"""Show the models' cards: classes, figures, data, licences and blind spots."""

import argparse
import textwrap
from pathlib import Path

from leafwatch.bundle import Bundle, built_in_names, find_bundle
from leafwatch.text import printable, table


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch models", description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="NAME|FILE", help="default: every built-in model"
    )
    parser.add_argument("--json", action="store_true", help="print each manifest on a line")
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="write one model's bundle to a file"
    )
    options = parser.parse_args(argv)
    if options.save and len(options.models) != 1:
        parser.error("--save takes exactly one model")
    bundles = [find_bundle(name) for name in options.models or built_in_names()]
    if options.save:
        bundles[0].write(options.save)
    elif options.json:
        print("\n".join(bundle.raw_manifest.decode() for bundle in bundles))
    else:
        print("\n\n".join(map(_card, bundles)))
        if len(bundles) > 1:  # the cards fill several screens, and the last lines are what stays
            rows = [(bundle.manifest.name, bundle.manifest.card.summary) for bundle in bundles]
            print("", table([("model", "for"), *rows]), sep="\n")
            print("\n`leafwatch models NAME` shows one card alone.")
    return 0


def _card(bundle: Bundle) -> str:
    manifest, card = bundle.manifest, bundle.manifest.card
    megabytes = sum(map(len, bundle.parts.values())) / 1e6
    sections = {
        "Classes": [", ".join(manifest.labels)],
        "Measured": table(card.measured.items()).splitlines(),
        "Blind spots": card.blind_spots,
        "Notes": card.notes,
        "Data": [f"{credit.data}: {credit.makers} ({credit.licence})" for credit in card.credits],
        "Terms": [card.terms] if card.terms else [],
    }
    lines = [printable(f"{manifest.name} ({megabytes:.1f} MB, id {bundle.id}): {card.summary}")]
    for title, entries in sections.items():
        if entries:
            lines.append(f"  {title}")
            for entry in entries:
                lines += textwrap.wrap(
                    printable(entry), 100, initial_indent=" " * 4, subsequent_indent=" " * 6
                )
    return "\n".join(lines)
