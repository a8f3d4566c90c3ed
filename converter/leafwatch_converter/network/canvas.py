"""A training picture under construction, with the masks that follow what is pasted on it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from leafwatch.arrays import Pixels
from leafwatch_converter.network.examples import Example
from leafwatch_converter.network.leafnet import SIDE

LEAF, LESION, LEAF_WEIGHT, LESION_WEIGHT = range(4)


@dataclass
class Canvas:
    """SIDE x SIDE pixels, and per pixel the two mask targets and how far each is trusted."""

    pixels: Pixels
    targets: Pixels

    @classmethod
    def of(cls, pixels: Pixels, *, leafless: bool) -> "Canvas":
        """A background, free of lesions; foliage in it is only weakly taken to be no leaf."""
        targets = np.empty((SIDE, SIDE, 4), np.uint8)
        targets[:] = 0, 0, 255 if leafless else 130, 255
        return cls(pixels, targets)

    def paste(self, pixels: Pixels, targets: Pixels, cover: Pixels) -> None:
        share = cover.astype(np.float32) / 255
        self.pixels = np.asarray(cv2.blendLinear(pixels, self.pixels, share, 1 - share), np.uint8)
        cv2.copyTo(targets, (cover > 127).astype(np.uint8), self.targets)

    def shade(self, cover: Pixels, depth: float) -> None:
        """Cast a soft shadow of that shape."""
        light = cv2.convertScaleAbs(cv2.blur(cover, (7, 7)), alpha=-depth, beta=255)
        shaded = cv2.multiply(self.pixels, cv2.merge([light] * 3), scale=1 / 255)
        self.pixels = np.asarray(shaded, np.uint8)

    def cross_with_twigs(self, rng: Generator) -> None:
        """Bark is brown and is no lesion."""
        along = np.linspace(0, 1, 12)[:, None]
        for _ in range(rng.integers(1, 4)):
            start, bend, end = rng.uniform(-0.3, 1.3, (3, 2)) * SIDE
            curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
            points = (curve + rng.normal(0, 1.5, curve.shape)).astype(np.int32)
            bark = (
                rng.uniform(30, 150) * np.array([1.25, rng.uniform(0.9, 1.3), 0.7]) ** rng.random()
            )
            width = int(rng.integers(3, 18))
            for share, light in ((1, 0.6), (0.7, 1), (0.25, 1.3)):
                colour, thickness = (bark * light).tolist(), max(1, int(width * share))
                cv2.polylines(self.pixels, [points], False, colour, thickness, cv2.LINE_AA)
            cv2.polylines(self.targets, [points], False, (0, 0, 255, 255), width)


def targets_of(example: Example) -> Pixels:
    """The example's masks and their weights, at the photo's size."""
    zeros = np.zeros(example.pixels.shape[:2], np.uint8)
    leaf = zeros if example.leaf is None else example.leaf
    leaf_weight = zeros + np.uint8(0 if example.leaf is None else 255 if example.cut_out else 130)
    if example.lesions is not None:
        trusted = example.lesions_exact or example.diseased == 0
        lesions, lesion_weight = example.lesions, zeros + np.uint8(255 if trusted else 80)
    else:
        background = cv2.erode(cv2.bitwise_not(leaf) // 4, np.ones((9, 9), np.uint8))
        lesions, lesion_weight = zeros, np.asarray(background, np.uint8)
    return np.asarray(cv2.merge([leaf, lesions, leaf_weight, lesion_weight]), np.uint8)
