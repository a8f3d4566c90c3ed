"""HOBINM: an intersecting cortical model whose input drains at a constant rate."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from leafwatch.arrays import Pixels

ITERATIONS = 40
_LINKS = np.array([[0.5, 1, 0.5], [1, 0, 1], [0.5, 1, 0.5]], np.float32) / 10


class Constants(NamedTuple):
    f: float
    """What is left of a neuron's activity after an iteration."""
    g: float
    """What is left of its threshold."""
    h: float
    """What a pulse adds to its threshold."""


def pulses(grey: Pixels, region: Pixels, constants: Constants) -> Iterator[Pixels]:
    """For each iteration, 1 where a neuron fires. There is one for each pixel of the region.

    S(n) = S(0) (1 - (n - 1) / N)
    U(n) = f U(n - 1) + S(n) + links * Y(n - 1)
    T(n) = g T(n - 1) + h Y(n - 1)
    Y(n) = U(n) > T(n), from U(0) = Y(0) = 0 and T(0) = 1
    """
    f, g, h = constants
    charge = grey.astype(np.float32) / 255
    activity, fired = np.zeros_like(charge), np.zeros_like(charge)
    threshold = np.where(region, np.float32(1), np.float32(np.inf))
    for spent in range(ITERATIONS):
        linked = cv2.filter2D(fired, -1, _LINKS, borderType=cv2.BORDER_CONSTANT)
        activity = f * activity + charge * (1 - spent / ITERATIONS) + linked
        threshold = g * threshold + h * fired
        firing = activity > threshold
        fired = firing.astype(np.float32)
        yield firing.view(np.uint8)
