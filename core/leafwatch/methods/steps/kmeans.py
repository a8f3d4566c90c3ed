"""K-means on two channels of bytes, and two ways to choose the number of clusters.

A leaf's tens of thousands of pixels have only a few hundred different colours. Lloyd's rounds
run on those, each weighted by its count, which gives the clusters that all the pixels would.
"""

import numpy as np

from leafwatch.arrays import Floats, Pixels

_MOST_CLUSTERS = 6
_MOST_ROUNDS = 100
_SILHOUETTE_SAMPLE = 400


def cluster(colours: Pixels, count: int) -> tuple[Floats, Pixels]:
    """The centres, fewer than `count` if there are too few colours, and each row's cluster."""
    codes = colours[:, 0].astype(np.intp) << 8 | colours[:, 1]
    counts = np.bincount(codes)
    present = np.flatnonzero(counts != 0)
    weights = counts[present].astype(np.float64)
    points = np.column_stack([present >> 8, present & 255]).astype(np.float64)
    weighted = (points * weights[:, None]).T.copy()
    centres = _spread_along_main_axis(points, weights, count)
    for _ in range(_MOST_ROUNDS):
        members = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        sizes, *sums = (np.bincount(members, values) for values in (weights, *weighted))
        moved = np.column_stack(sums)[sizes > 0] / sizes[sizes > 0, None]
        if np.array_equal(moved, centres):
            break
        centres = moved
    member_of = np.zeros(len(counts), np.uint8)
    member_of[present] = (np.cumsum(sizes > 0) - 1)[members]
    return centres.astype(np.float32), member_of[codes]


def _spread_along_main_axis(points: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """A start with no chance in it, so that a leaf gets one answer on every machine."""
    centred = points - weights @ points / weights.sum()
    axis = np.linalg.eigh((centred.T * weights) @ centred)[1][:, -1]
    along = centred @ (axis if axis.sum() > 0 else -axis)
    order = along.argsort(kind="stable")
    first, last = weights[order].cumsum().searchsorted(np.array([0.01, 0.99]) * weights.sum())
    wanted = np.linspace(along[order[first]], along[order[last]], count)
    return np.asarray(points[np.abs(along[:, None] - wanted).argmin(axis=0)])


def count_by_elbow(colours: Pixels) -> int:
    """The count whose sum of squares lies furthest below the line from one cluster to the most."""
    found = (cluster(colours, count) for count in range(1, _MOST_CLUSTERS + 1))
    squares = np.array([np.square(colours - centres[members]).sum() for centres, members in found])
    below = np.linspace(squares[0], squares[-1], len(squares)) - squares
    return 2 + int(below[1:].argmax())


def count_by_silhouette(colours: Pixels) -> int:
    """The count with the best mean silhouette, on an even sample of the pixels."""
    step = -(-len(colours) // _SILHOUETTE_SAMPLE)
    return max(
        range(2, _MOST_CLUSTERS + 1),
        key=lambda count: silhouette(colours[::step], cluster(colours, count)[1][::step]),
    )


def silhouette(colours: Pixels, members: Pixels) -> float:
    """From -1 to 1: how much nearer points are to their own cluster than to the next."""
    belongs = members[:, None] == np.unique(members)
    if belongs.shape[1] < 2:
        return 0.0
    first, second = colours.T.astype(np.float32)
    totals = np.sqrt((first[:, None] - first) ** 2 + (second[:, None] - second) ** 2) @ belongs
    sizes = belongs.sum(axis=0)
    fellows = belongs @ sizes - 1
    own = totals[belongs] / np.maximum(fellows, 1)
    nearest = np.where(belongs, np.inf, totals / sizes).min(axis=1)
    return float(np.mean((fellows > 0) * (nearest - own) / np.maximum(own, nearest)))
