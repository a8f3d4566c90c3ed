"""Where a photo or a cut-out leaf lands on the canvas, and moving it there."""

import cv2
import numpy as np
from numpy.random import Generator

from leafwatch.arrays import Floats, Pixels
from leafwatch_converter.network.examples import Example
from leafwatch_converter.network.leafnet import SIDE

_SIZE = SIDE, SIDE


def photo_placement(rng: Generator, example: Example) -> Floats:
    """The whole photo, or a crop of it, filling the canvas."""
    height, width = example.pixels.shape[:2]
    scale = SIDE / np.array([width, height])
    degrees, chance, shift = 90.0 * int(rng.integers(4)), rng.random(), np.zeros(2)
    # A drawn mask says what a close crop still shows, so those photos can be cropped harder.
    if example.lesions_exact and chance > 0.45:
        scale = np.full(2, scale.max() * rng.choice([1, rng.uniform(0.8, 2)]))
        shift = rng.uniform(-0.5, 0.5, 2) * np.maximum(0, scale * (width, height) / SIDE - 1)
    # Any resampling softens faint spots, so some photos are only turned and mirrored.
    elif chance > 0.22:
        scale *= rng.uniform(0.9, 1.25) * np.exp(rng.normal(0, 0.08) * np.array([1, -1]))
        degrees += rng.choice([0, rng.uniform(-45, 45)])
        shift = rng.uniform(-0.06, 0.06, 2)
    x, y = (np.array([width, height]) - 1) / 2 + shift * SIDE / scale
    return placement(rng, (x, y), (scale[0], scale[1]), degrees, (0, 0))


def leaf_placement(rng: Generator, example: Example, length: float, reach: float) -> Floats:
    """Scale the leaf to `length` canvas sides, at any angle."""
    assert example.leaf is not None
    left, top, width, height = cv2.boundingRect(example.leaf)
    zoom = min(3.0, length * SIDE / max(width, height, 1))
    stretch = np.exp(rng.normal(0, 0.18))
    x, y = rng.uniform(-reach, reach, 2)
    centre = left + width / 2, top + height / 2
    return placement(rng, centre, (zoom * stretch, zoom / stretch), rng.uniform(0, 360), (x, y))


def placement(
    rng: Generator,
    centre: tuple[float, float],
    zoom: tuple[float, float],
    degrees: float,
    shift: tuple[float, float],
) -> Floats:
    """The affine map that turns and perhaps mirrors a photo about `centre`, then scales it.

    `zoom` is along the photo's axes; `shift` moves it off the canvas's middle, in sides.
    """
    angle = np.radians(degrees)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn @ np.diag([zoom[0] * rng.choice([-1, 1]), zoom[1]])
    offset = (SIDE - 1) / 2 + SIDE * np.array(shift) - linear @ np.array(centre)
    return np.column_stack([linear, offset]).astype(np.float32)


def warp(values: Pixels, matrix: Floats, *, mirror: bool = False) -> Pixels:
    """Move a picture or mask onto the canvas; beyond its edge it is mirrored, or 0."""
    zoom = np.linalg.norm(matrix[:, :2], axis=0).min()
    if zoom < 0.6:
        values = np.asarray(cv2.GaussianBlur(values, (0, 0), 0.3 / zoom), np.uint8)
    border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT
    return np.asarray(cv2.warpAffine(values, matrix, _SIZE, borderMode=border), np.uint8)


def window(pixels: Pixels, rng: Generator, share: float) -> Pixels:
    """A random square of the picture, `share` of its shorter side, enlarged to the canvas."""
    height, width = pixels.shape[:2]
    side = max(2, int(min(height, width) * share))
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    square = np.rot90(pixels[top : top + side, left : left + side], rng.choice([0, 0, 1, 2, 3]))
    method = cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(square, _SIZE, interpolation=method), np.uint8)
