"""Run the known-answer tests of the built-in bundles, and of any given, in this Python."""

import platform
import sys
from importlib.metadata import version

from leafwatch import LeafwatchError
from leafwatch.bundle import built_in_names, find_bundle
from leafwatch.bundle.known_answer import check_known_answer
from leafwatch.pipeline.tflite import RUNTIME


def passes(name: str) -> bool:
    try:
        check_known_answer(find_bundle(name))
    except LeafwatchError as error:
        print(f"{name}: FAILED: {error}")
        return False
    print(f"{name}: passed")
    return True


if __name__ == "__main__":
    print(f"{RUNTIME} {version(RUNTIME)} on {platform.machine()}, NumPy {version('numpy')}")
    results = [passes(name) for name in (*built_in_names(), *sys.argv[1:])]
    sys.exit(not all(results))
