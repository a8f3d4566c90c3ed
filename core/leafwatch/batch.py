"""Run a model over many photos on every core, in order and in bounded memory."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

from leafwatch.bundle import Bundle
from leafwatch.pipeline.model import Model

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 8


def run_all(
    bundle: Bundle,
    work: Callable[[Model, _Item], _Result],
    items: Sequence[_Item],
    *,
    progress: str | None = None,
) -> Iterator[_Result]:
    """`work(model, item)` for each item. A long run shows a bar named `progress` on a terminal."""
    results = _in_threads(bundle, work, items)
    if progress is None or len(items) < 2 or not sys.stderr.isatty():
        return results
    from tqdm import tqdm

    shown: Iterator[_Result] = iter(
        tqdm(results, progress, len(items), leave=False, unit="photo", delay=1)
    )
    return shown


def _in_threads(
    bundle: Bundle, work: Callable[[Model, _Item], _Result], items: Sequence[_Item]
) -> Iterator[_Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = max(1, min(cores or 1, len(items), _MOST_THREADS))
    cv2.setNumThreads(1)  # decoding and inference release the GIL, so photos are the unit of work
    own = threading.local()

    def run(item: _Item) -> _Result:
        if not hasattr(own, "model"):
            own.model = Model(bundle)
        return work(own.model, item)

    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
