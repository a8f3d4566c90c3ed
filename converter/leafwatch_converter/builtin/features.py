"""A network's features of the public training photos, as taken and in composed scenes."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from leafwatch.arrays import Pixels
from leafwatch.pipeline.network import Network
from leafwatch_converter.network.examples import UNKNOWN, Corpus
from leafwatch_converter.network.framing import window
from leafwatch_converter.network.leafnet import CONTEXT, SPOTS
from leafwatch_converter.network.scenes import Scenes
from leafwatch_converter.weather import weather

Table = NDArray[np.void]
_ROW = np.dtype(
    [("features", "f4", CONTEXT + SPOTS), ("species", "i8"), ("label", "i8"), ("diseased", "f4")]
)
_NO_PLANT_SCENES = 1200
_TINTS = 12
_AS_TAKEN_PER_GROUP = 330


def feature_table(network: Network, corpus: Corpus, scene_count: int, file: Path) -> Table:
    """A row per picture, with its species, label and health; kept in `file`."""
    if not file.exists():
        pictures = tqdm(_pictures(corpus, scene_count), desc="features", disable=None)
        np.save(
            file,
            np.array(
                [(network.look(pixels).features, *known) for pixels, *known in pictures], _ROW
            ),
        )
    return np.asarray(np.load(file))


def _pictures(corpus: Corpus, scene_count: int) -> Iterator[tuple[Pixels, int, int, float]]:
    for group in corpus.groups:
        for example in group[:_AS_TAKEN_PER_GROUP]:
            yield example.pixels, example.species, example.label, example.diseased
    for pixels in corpus.non_leaves:
        yield pixels, 0, UNKNOWN, UNKNOWN
    rng = np.random.default_rng(0)
    for pixels in corpus.non_leaves * _TINTS:  # being green must not make a thing a leaf
        piece = cv2.cvtColor(window(pixels, rng, rng.uniform(0.3, 1)), cv2.COLOR_RGB2HSV_FULL)
        piece[..., 0] += rng.integers(256, dtype=np.uint8)
        tinted = np.asarray(cv2.cvtColor(piece, cv2.COLOR_HSV2RGB_FULL), np.uint8)
        yield weather(tinted, rng, 0.5), 0, UNKNOWN, UNKNOWN
    scenes = Scenes(corpus, seed=2)
    for index in range(scene_count + _NO_PLANT_SCENES):
        scene = scenes.leaf() if index < scene_count else scenes.nothing()
        yield scene.canvas.pixels, scene.species, scene.label, scene.diseased
