"""Both ends of every method's training: the job's photos as views, and the result as a bundle."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from leafwatch.arrays import Floats
from leafwatch.batch import run_all
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import Method
from leafwatch.errors import LeafwatchError
from leafwatch.methods.description import Calibrated
from leafwatch.methods.sidnet_bgwo import NETWORKS
from leafwatch.pipeline.network import View
from leafwatch_converter.heads.linear import Indices
from leafwatch_converter.job import Job
from leafwatch_converter.methods.learners.table import Table
from leafwatch_converter.splits import fold_numbers

_EARLIER_CLASSIFIERS = ("head", "examples", "segmenter", "classifier", "frcnnet", *NETWORKS)
_PIPELINE_MEGABYTES = 150
_COPIES_IN_MEMORY = 2
"""The file itself, and the weights as the runtime repacks them."""
_LEAST_GROUPS = 3


def views(job: Job) -> Iterator[View]:
    """Each photo as the node's pipeline would hand it to the method."""
    return run_all(
        job.base,
        lambda model, photo: model.leaf_view(photo.path),
        job.photos,
        progress="reading photos",
    )


def classes_of(job: Job) -> Indices:
    return np.array([job.index(photo) for photo in job.photos])


def inner_folds(job: Job, count: int = 5) -> Indices:
    """Each photo's fold, for choices made within training; fewer folds if a class is scarce."""
    groups = Counter(label for label, _ in {(photo.label, photo.group) for photo in job.photos})
    scarcest = min(job.labels, key=lambda label: groups[label])
    if groups[scarcest] < _LEAST_GROUPS:
        raise LeafwatchError(
            f"too few photos of the class {scarcest!r}: {groups[scarcest]} to train on, "
            f"not counting copies; this method needs {_LEAST_GROUPS}"
        )
    return np.array(fold_numbers(job.photos, min(count, groups[scarcest])))


def table_of(job: Job, rows: Sequence[Floats], folds: int = 5) -> Table:
    """`rows` are the photos' features in order, the same number for each photo."""
    each = len(rows) // len(job.photos)
    return Table(np.stack(rows), classes_of(job).repeat(each), inner_folds(job, folds).repeat(each))


def packed(
    job: Job,
    name: str,
    parts: Mapping[str, bytes],
    settings: Calibrated,
    notes: Sequence[str],
    *,
    extras: tuple[str, ...] = (),
) -> Bundle:
    """The job's base with the method in place of its classifier."""
    megabytes = sum(map(len, parts.values())) / 1e6
    need = (
        f"The method's own parts take {megabytes:.2f} MB; allow about "
        f"{_PIPELINE_MEGABYTES + _COPIES_IN_MEMORY * megabytes:.0f} MB of memory to run it."
    )
    return job.base.changed(
        dict.fromkeys(_EARLIER_CLASSIFIERS) | dict(parts),
        classifier=Method(name, msgspec.to_builtins(settings)),
        segmenter=None,
        extras=extras,
        card=msgspec.structs.replace(job.base.manifest.card, notes=(*notes, need)),
    )
