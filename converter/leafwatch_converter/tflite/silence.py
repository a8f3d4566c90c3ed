"""Keep the tool chain's log, much of it written by C++ code, off the user's terminal."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout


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
        sink = io.StringIO()  # in a notebook, Python's streams are not the process's
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sink), redirect_stderr(sink):
            yield
    finally:
        logging.disable(level)
        point(streams)
