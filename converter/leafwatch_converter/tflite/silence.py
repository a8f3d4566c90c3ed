"""Keep the tool chain's log, much of it written by C++ code, off the user's terminal."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def silence() -> Iterator[None]:
    """Discard what the whole process prints, logs or warns of meanwhile."""

    def point(targets: list[int]) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        for stream, target in enumerate(targets, 1):
            os.dup2(target, stream)
            os.close(target)

    streams, level = [os.dup(1), os.dup(2)], logging.root.manager.disable
    point([os.open(os.devnull, os.O_WRONLY) for _ in streams])
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
        point(streams)
