"""Tell leaf from background by fuzzy c-means on grey levels, with C = 2 and m = 2."""

import cv2
import numpy as np

from leafwatch.arrays import Pixels

_TOLERANCE = 0.001
_MOST_ROUNDS = 100
_NEAR = 17


def fuzzy_centres(grey: Pixels) -> tuple[float, float]:
    """The darker and the lighter cluster's centre, from the histogram in place of the pixels."""
    counts = np.bincount(grey.ravel())
    levels = np.flatnonzero(counts)
    centres = levels[[0, -1]].astype(np.float64)
    memberships = np.zeros((2, len(levels)))
    for _ in range(_MOST_ROUNDS):
        nearness = 1 / ((levels - centres[:, None]) ** 2 + 1e-9)
        before, memberships = memberships, nearness / nearness.sum(axis=0)
        pull = memberships**2 * counts[levels]
        centres = pull @ levels / pull.sum(axis=1)
        if np.abs(memberships - before).max() < _TOLERANCE:
            break
    return float(centres[0]), float(centres[1])


def foreground(grey: Pixels, rough: Pixels) -> Pixels:
    """1 on the cluster that fills most of a rough mask of the leaf, in and near that mask.

    Grey levels alone cannot say which cluster is the leaf, nor tell it from a shaded corner.
    """
    dark = grey <= sum(fuzzy_centres(grey)) / 2
    leaf = dark if dark[rough > 0].mean() >= 0.5 else ~dark
    near = cv2.dilate(rough, np.ones((_NEAR, _NEAR), np.uint8)) > 0
    return np.asarray(leaf & near, np.uint8)
