"""What a cut-out leaf is pasted on."""

import cv2
import numpy as np
from numpy.random import Generator

from leafwatch.arrays import Pixels
from leafwatch.drawn import blotches
from leafwatch_converter.network.canvas import Canvas
from leafwatch_converter.network.examples import UNKNOWN, Corpus
from leafwatch_converter.network.framing import window
from leafwatch_converter.network.leafnet import SIDE
from leafwatch_converter.weather import recolour


class Backgrounds:
    def __init__(self, corpus: Corpus, rng: Generator) -> None:
        self._corpus, self._rng = corpus, rng
        self._foliage = [
            example.pixels
            for group in corpus.groups
            for example in group
            if example.diseased == 0 and example.label != UNKNOWN and not example.cut_out
            if np.argmax(cv2.mean(example.pixels)) == 1
        ]

    def draw(self) -> Canvas:
        """Unfocused foliage, a piece of canopy, some other thing, or a plain surface."""
        rng, corpus = self._rng, self._corpus
        chance = rng.random()
        if chance < 0.22 and self._foliage:
            near = self._piece(self._foliage, 0.5, 1)
            blurred = np.asarray(cv2.GaussianBlur(near, (0, 0), rng.uniform(1.5, 4)), np.uint8)
            return Canvas.of(recolour(blurred, rng, 1), leafless=False)
        if chance < 0.55 and corpus.canopies:
            canopy = self._piece(corpus.canopies, 0.1, 0.5)
            return Canvas.of(recolour(canopy, rng, 1), leafless=False)
        if chance < 0.75 and corpus.non_leaves:
            return Canvas.of(self._piece(corpus.non_leaves, 0.2, 1), leafless=True)
        return Canvas.of(self.plain(), leafless=True)

    def plain(self) -> Pixels:
        """Paper, cloth or soil."""
        rng = self._rng
        colour = rng.uniform(10, 245) + rng.normal(0, rng.choice([5, 30]), 3)
        shading = blotches(rng, SIDE, 2) * 10
        grain = blotches(rng, SIDE, int(rng.integers(20, 200))) * rng.choice([1, 4, 18])
        pixels = (shading + grain)[..., None] + colour.astype(np.float32)
        return np.asarray(np.clip(pixels, 0, 255), np.uint8)

    def _piece(self, pictures: list[Pixels], least: float, most: float) -> Pixels:
        rng = self._rng
        return window(pictures[rng.integers(len(pictures))], rng, rng.uniform(least, most))
