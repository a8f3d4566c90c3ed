"""Export a model's features for a folder of photos, to fit a scikit-learn head on."""

import argparse
from pathlib import Path

from leafwatch_converter.importing.features import extract_features


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("leafwatch features", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder of photos per class")
    parser.add_argument(
        "--model", default="any", metavar="NAME|FILE", help="whose features (default: any)"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("features.npz"),
        metavar="FILE",
        help="an .npz or a .csv file (default: features.npz)",
    )
    options = parser.parse_args(argv)

    found = extract_features(options.folder, options.model)
    found.write(options.out)
    photos, each = found.features.shape
    print(f"Wrote {options.out}: {each} features for each of {photos} photos.")
    return 0
