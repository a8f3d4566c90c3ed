"""Train several methods on the same grouped folds, and measure each through the node's pipeline."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median

import msgspec
import numpy as np

from leafwatch.bundle import Bundle
from leafwatch.errors import LeafwatchError
from leafwatch.pipeline.model import Model
from leafwatch_converter import methods
from leafwatch_converter.evaluation.outcomes import judge_all
from leafwatch_converter.evaluation.report import Report, summarise
from leafwatch_converter.folders import LabelledPhoto, fold, labels_of
from leafwatch_converter.job import Job
from leafwatch_converter.splits import Split, folds, hold_out
from leafwatch_converter.training import DEFAULT_METHOD, find_trainer, fit

_TIMED_PHOTOS = 15


class Result(msgspec.Struct, frozen=True):
    method: str
    report: Report
    """Over every fold's held-out photos together."""
    megabytes: float
    """What a node stores, the shared network included."""
    milliseconds: float
    """Median processor time from a photo's file to its diagnosis."""
    training_seconds: float
    """Processor time, for one fold."""
    notes: list[str]
    """From the last fold's card: stand-ins, model-labelled masks, the classifier chosen."""


def check_methods(chosen: Mapping[str, Mapping[str, str]]) -> None:
    """Refuse a wrong name or option now, not after other methods have trained for minutes."""
    for name, options in chosen.items():
        find_trainer(name)
        if name in methods.NAMES:
            methods.read_options(name, options)


def of_classes(photos: Sequence[LabelledPhoto], classes: Sequence[str]) -> list[LabelledPhoto]:
    present = labels_of(photos)
    for name in classes:
        if fold(name) not in map(fold, present):
            raise LeafwatchError(f"there is no class {name!r}: choose from {', '.join(present)}")
    wanted = set(map(fold, classes))
    return [photo for photo in photos if photo.label and fold(photo.label) in wanted]


def divide(job: Job, count: int, per_class: int | None = None) -> list[Split]:
    """`count` folds, or for 1 the photos that `train` holds out; `per_class` limits training."""
    splits = [hold_out(job.photos)] if count == 1 else folds(job.photos, count)
    if not all(held for _, held in splits):
        raise LeafwatchError(f"there are too few different photos for {count} folds")
    return [(_at_most(trained_on, per_class), held) for trained_on, held in splits]


def _at_most(photos: Sequence[LabelledPhoto], count: int | None) -> list[LabelledPhoto]:
    shuffled = [photos[index] for index in np.random.default_rng(0).permutation(len(photos))]
    return [
        photo
        for label in labels_of(photos)
        for photo in [photo for photo in shuffled if photo.label == label][:count]
    ]


def compare(
    job: Job, splits: Sequence[Split], chosen: Mapping[str, Mapping[str, str]]
) -> Iterator[Result]:
    """The default method's result, then each chosen one's, with its options, as it finishes.

    A trainer is given a fold's training photos alone, so whatever it selects, it selects there.
    """
    for name, options in {DEFAULT_METHOD: {}, **chosen}.items():
        outcomes, seconds = [], []
        for trained_on, held in splits:
            started = time.process_time()
            bundle = fit(
                find_trainer(name), replace(job, photos=trained_on, options=options, features={})
            )
            seconds.append(time.process_time() - started)
            outcomes += judge_all(held, bundle)
        yield Result(
            name,
            summarise(outcomes, bundle.changed(name=name)),
            round(sum(part.size for part in bundle.manifest.node_parts.values()) / 1e6, 1),
            round(_milliseconds(bundle, held), 1),
            round(fmean(seconds), 1),
            list(bundle.manifest.card.notes),
        )


def _milliseconds(bundle: Bundle, photos: Sequence[LabelledPhoto]) -> float:
    model, times = Model(bundle), []
    for photo in photos[:: -(-len(photos) // _TIMED_PHOTOS)]:
        started = time.thread_time()
        model.diagnose(photo.path)
        times.append(time.thread_time() - started)
    return 1000 * median(times)
