"""AlexNet classes the denoised leaf, cut out from its background."""

from collections.abc import Callable

import cv2
import numpy as np

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.methods.description import (
    SIDE,
    Calibrated,
    Description,
    leaf_of,
    only,
    read_settings,
    squared,
)
from leafwatch.methods.networks import PictureNetwork
from leafwatch.pipeline.network import Reading, View
from leafwatch.pipeline.regions import square_at

CROP = 227
"""The part of the square that the network sees: anywhere in training, the middle afterwards."""


def prepare(view: View) -> dict[str, Pixels]:
    """Each step's picture; the network takes a crop of `segmented`."""
    resized = squared(view.pixels)
    denoised = np.asarray(cv2.medianBlur(resized, 3), np.uint8)
    leaf = leaf_of(view)
    left, top, width, height = cv2.boundingRect(leaf)
    middle_x, middle_y, length = left + width / 2, top + height / 2, max(width, height)
    left, top, right, bottom = square_at(middle_x, middle_y, length * SIDE / CROP, SIDE, SIDE)
    segmented = squared(only(denoised, leaf)[top:bottom, left:right])
    return {"resized": resized, "denoised": denoised, "segmented": segmented}


def middle(pixels: Pixels) -> Pixels:
    start = (SIDE - CROP) // 2
    return pixels[start : start + CROP, start : start + CROP]


def load(bundle: Bundle) -> Callable[[View], Reading]:
    settings, network = read_settings(bundle, Calibrated), PictureNetwork(bundle.part("classifier"))

    def read(view: View) -> Reading:
        steps = prepare(view)
        scores = network(middle(steps["segmented"]))
        named = zip(bundle.manifest.labels, scores.tolist(), strict=False)
        values = {f"score for {label}": score for label, score in named}
        return Description(scores, view.masks, steps, values).reading(scores, settings)

    return read
