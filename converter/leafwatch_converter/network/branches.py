"""Made-up branches: cut-out leaves and fruit heaped on foliage, at a known scale."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from leafwatch.arrays import Pixels
from leafwatch_converter.network.canvas import Canvas
from leafwatch_converter.network.examples import Example
from leafwatch_converter.network.framing import leaf_placement, warp
from leafwatch_converter.weather import recolour, weather

_MOST_LEAVES = 90


def branch(canvas: Canvas, cut_outs: Sequence[Example], across: float, rng: Generator) -> Pixels:
    """With `across` leaves spanning the canvas, the nearer ones in better light."""
    kinds = [cut_outs[index] for index in rng.integers(len(cut_outs), size=40)]
    kinds = [example for example in kinds if example.species == kinds[0].species]
    count = min(_MOST_LEAVES, round(across**2 * rng.uniform(0.8, 2.5)))
    canvas.cross_with_twigs(rng)
    for nearness in np.linspace(rng.uniform(0.3, 1), 1.2, count):
        example = kinds[rng.integers(len(kinds))]
        assert example.leaf is not None
        matrix = leaf_placement(rng, example, rng.uniform(0.8, 1.25) / across, 0.5)
        pixels = cv2.convertScaleAbs(warp(example.pixels, matrix), alpha=nearness)
        cv2.copyTo(pixels, warp(example.leaf, matrix) // 160, canvas.pixels)
    for _ in range(rng.choice([0, int(rng.integers(1, 12))])):
        size = np.ceil(len(canvas.pixels) / across * rng.uniform(0.2, 0.5, 2))
        fruit = rng.uniform(0, len(canvas.pixels), 2).tolist(), (2 * size).tolist(), 0
        colour = rng.uniform((120, 80, 40), (255, 230, 210)).tolist()
        cv2.ellipse(canvas.pixels, fruit, colour, cv2.FILLED, cv2.LINE_AA)
    return weather(recolour(canvas.pixels, rng, 1), rng, 0.4)
