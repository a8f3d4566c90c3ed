"""Run a model over many photos on every core, in order and in bounded memory."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import TypeVar

import cv2

from leafwatch.bundle import Bundle
from leafwatch.errors import LeafwatchError
from leafwatch.pipeline.model import Model

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_WORKERS = 8
_MOST_IN_A_TASK = 8
_WORTH_PROCESSES = 100

_worker = threading.local()


def run_all(
    bundle: Bundle,
    work: Callable[[Model, _Item], _Result],
    items: Sequence[_Item],
    *,
    progress: str | None = None,
    in_processes: bool = False,
) -> Iterator[_Result]:
    """`work(model, item)` for each item. A long run shows a bar named `progress` on a terminal.

    On small photos threads wait for one another. Processes do not, but all they get is pickled.
    """
    results = _in_order(bundle, work, items, in_processes)
    if progress is None or len(items) < 2 or not sys.stderr.isatty():
        return results
    from tqdm import tqdm

    shown: Iterator[_Result] = iter(
        tqdm(results, progress, len(items), leave=False, unit="photo", delay=1)
    )
    return shown


def _in_order(
    bundle: Bundle,
    work: Callable[[Model, _Item], _Result],
    items: Sequence[_Item],
    in_processes: bool,
) -> Iterator[_Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = max(1, min(cores or 1, len(items), _MOST_WORKERS))
    # Photos are the unit of work. In a forked child this call would wait for threads that are gone.
    cv2.setNumThreads(1)
    pool: futures.Executor
    if in_processes and workers > 1 and len(items) >= _WORTH_PROCESSES:
        pool = futures.ProcessPoolExecutor(workers, initializer=_start_process, initargs=(bundle,))
        size = min(_MOST_IN_A_TASK, 1 + len(items) // (32 * workers))
    else:
        pool, size = futures.ThreadPoolExecutor(workers, initializer=_start, initargs=(bundle,)), 1
    pending: deque[futures.Future[list[_Result]]] = deque()
    try:
        for first in range(0, len(items), size):
            pending.append(pool.submit(_run, work, items[first : first + size]))
            if len(pending) > 4 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except futures.BrokenExecutor:
        raise LeafwatchError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(bundle: Bundle) -> None:
    _worker.bundle, _worker.model = bundle, None


def _start_process(bundle: Bundle) -> None:
    """Ctrl-C is left to the parent, and a worker does not outlive it."""
    from multiprocessing import parent_process

    def follow_parent() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    _start(bundle)


def _run(work: Callable[[Model, _Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    # Loaded here, so that a bad bundle's error reaches the caller.
    _worker.model = _worker.model or Model(_worker.bundle)
    return [work(_worker.model, item) for item in items]
