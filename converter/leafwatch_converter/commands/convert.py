"""Turn a PyTorch, ONNX, scikit-learn or TFLite model into a verified bundle."""

import argparse
from pathlib import Path

from leafwatch_converter.importing.options import CHOICES


def size(text: str) -> int | tuple[int, int]:
    width, _, height = text.lower().partition("x")
    return (int(width), int(height)) if height else int(width)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "leafwatch convert", description=__doc__, argument_default=argparse.SUPPRESS
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx, .pt2, .tflite or .skops file, or a timm name")
    add("--photos", required=True, metavar="DIR", help="typical photos, best in class folders")
    add("--out", type=Path, required=True, metavar="FILE", help="the bundle to write")

    add = parser.add_argument_group("the model (default: as its metadata says)").add_argument
    add("--labels", type=Path, metavar="FILE", help="one class a line, in the model's order")
    add("--healthy", metavar="CLASS", help="the healthy class, unless it is called healthy")
    add("--weights", metavar="FILE", help="the weights for a timm name")
    add("--allow-pickle", action="store_true", help="load a pickle, which can run any code")
    add("--normalize", choices=CHOICES["normalize"], help="ImageNet's, 0 to 1, -1 to 1, 0 to 255")
    add("--mean", type=float, nargs=3, metavar="N", help="instead of --normalize")
    add("--deviation", type=float, nargs=3, metavar="N", help="with --mean")
    add("--size", type=size, metavar="N|WxH", help="for a model that takes any (default: 224)")
    add("--centre-crop", type=float, metavar="SHARE", help="of the shorter side; 0 for none")
    add("--channels", choices=CHOICES["channels"], help="their order (default: rgb)")

    add = parser.add_argument_group("the bundle").add_argument
    add("--from", dest="base", metavar="NAME|FILE", help="the model to pair with (default: any)")
    add("--crop", metavar="NAME", help="the crop's name (default: the file's)")
    add("--subject", choices=CHOICES["subject"], help="what the photos show (default: leaf)")
    add("--precision", choices=CHOICES["precision"], help="default: int8, rescued if need be")
    add("--min-agreement", type=float, metavar="PERCENT", help="with the source (default: 98)")
    add("--max-drop", type=float, metavar="POINTS", help="of accuracy or lesion IoU (default: 1)")
    options = parser.parse_args(argv)

    from leafwatch_converter import convert  # --help need not wait for the tool chain

    print(convert(**vars(options)))
    print(f"\nWrote {options.out}, which passed its known-answer test.")
    return 0
