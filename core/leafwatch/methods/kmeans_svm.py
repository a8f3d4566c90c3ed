"""K-means finds the lesion by colour, and linear SVMs class its statistics (Madhavan et al.)."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from leafwatch.arrays import Floats, Pixels
from leafwatch.bundle import Bundle
from leafwatch.methods.description import (
    Calibrated,
    Description,
    enlarged,
    leaf_of,
    only,
    outlined,
    read_settings,
    squared,
)
from leafwatch.methods.steps.colour import to_grey, to_lab
from leafwatch.methods.steps.contrast import stretch
from leafwatch.methods.steps.kmeans import cluster, count_by_elbow, count_by_silhouette
from leafwatch.methods.steps.statistics import statistics
from leafwatch.methods.steps.texture import co_occurrence
from leafwatch.methods.voting import Strategy, class_scores
from leafwatch.pipeline.masks import Masks
from leafwatch.pipeline.network import Reading, View
from leafwatch.pipeline.tflite import Graph

Count = Literal["2", "3", "4", "5", "6", "elbow", "silhouette"]

_RIM = 3
"""Pixels of the leaf's rim left out, where the background would form a cluster of its own."""
_STATISTICS = ("mean", "deviation", "entropy", "rms", "variance", "skewness", "kurtosis")
_CLUSTER_COLOURS = np.array(
    [(0, 158, 115), (86, 180, 233), (240, 228, 66), (0, 114, 178), (230, 159, 0), (213, 94, 0)],
    np.uint8,
)


class Settings(Calibrated, frozen=True, kw_only=True):
    clusters: Count
    strategy: Strategy
    healthy_a: float
    healthy_b: float
    """The healthy training leaves' usual colour, in OpenCV's 8-bit a* and b*."""
    reach: float
    """How far from that colour a cluster may lie and still be healthy tissue."""


def leaf_colours(view: View) -> tuple[Pixels, Pixels, Pixels]:
    """The enhanced picture, the leaf's mask, and a row of a* and b* for each of its pixels."""
    enhanced, leaf = stretch(squared(view.pixels)), leaf_of(view, _RIM)
    return enhanced, leaf, to_lab(enhanced).reshape(-1, 3)[np.flatnonzero(leaf), 1:]


def clusters_of(colours: Pixels, count: Count) -> tuple[Floats, Pixels]:
    choose = {"elbow": count_by_elbow, "silhouette": count_by_silhouette}.get(count)
    return cluster(colours, choose(colours) if choose else int(count))


def describe(view: View, settings: Settings) -> Description:
    enhanced, leaf, colours = leaf_colours(view)
    centres, members = clusters_of(colours, settings.clusters)
    # In the paper a person picks the lesion's cluster; here it is the least healthy in colour.
    strangeness = np.linalg.norm(centres - (settings.healthy_a, settings.healthy_b), axis=1)
    on_leaf = np.flatnonzero(leaf)
    region = np.zeros_like(leaf)
    region.flat[on_leaf] = members == strangeness.argmax()
    # K-means divides a spotless leaf too: its oddest cluster is described, but is no lesion.
    lesion = region if strangeness.max() > settings.reach else np.zeros_like(region)
    masks = Masks(enlarged(view.masks.leaf), lesion.astype(np.float32) * 8 - 4)

    values = {"affected area percent": 100 * int(np.count_nonzero(lesion)) / len(on_leaf)}
    lab = to_lab(enhanced)
    for index, channel in enumerate("Lab"):
        found = statistics(lab, index, region)
        values |= {f"{channel}* {name}": found[name] for name in _STATISTICS}
    values |= co_occurrence(to_grey(enhanced), region)

    painted = np.zeros_like(enhanced)
    painted.reshape(-1, 3)[on_leaf] = _CLUSTER_COLOURS[strangeness.argsort().argsort()][members]
    steps = {
        "enhanced": enhanced,
        "clusters": painted,
        "picked": only(enhanced, region),
        "mask": outlined(enhanced, masks),
    }
    return Description.of(values, masks, steps)


def load(bundle: Bundle) -> Callable[[View], Reading]:
    settings, machines = read_settings(bundle, Settings), Graph(bundle.part("classifier"))

    def read(view: View) -> Reading:
        description = describe(view, settings)
        margins = machines.run(description.features)[0]
        return description.reading(class_scores(margins, settings.strategy), settings)

    return read
