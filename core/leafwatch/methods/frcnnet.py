"""FrCNnet finds the lesions, whose colour, texture and shape are classed (Saleem et al.)."""

from collections.abc import Callable

import numpy as np

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.methods.description import (
    LEAST_REGION,
    SIDE,
    Calibrated,
    Description,
    enlarged,
    leaf_of,
    outlined,
    read_settings,
    squared,
)
from leafwatch.methods.networks import PictureNetwork
from leafwatch.methods.steps.colour import colour_spaces, to_grey
from leafwatch.methods.steps.contrast import local_contrast, reduce_haze
from leafwatch.methods.steps.shape import shape_of
from leafwatch.methods.steps.statistics import statistics
from leafwatch.methods.steps.texture import binary_patterns
from leafwatch.pipeline.masks import LESION, Masks
from leafwatch.pipeline.network import Reading, View
from leafwatch.pipeline.tflite import Graph

FEATURE_SETS = (108, 59, 6)
"""How many of the features, in order, are of colour, of texture and of shape."""


def enhance(pixels: Pixels) -> dict[str, Pixels]:
    """Local-contrast haze reduction, step by step; the result is `enhanced`."""
    contrast = local_contrast(squared(pixels))
    complement = 255 - contrast
    return {
        "contrast": contrast,
        "complement": complement,
        "enhanced": 255 - reduce_haze(complement),
    }


def measure(enhanced: Pixels, region: Pixels) -> dict[str, float]:
    values: dict[str, float] = {}
    for space, pixels in colour_spaces(enhanced).items():
        for index, channel in enumerate(space):
            found = statistics(pixels, index, region)
            values |= {f"{space} {channel} {name}": value for name, value in found.items()}
    return values | binary_patterns(to_grey(enhanced), region) | shape_of(region)


def describe(view: View, segmenter: PictureNetwork) -> Description:
    steps = enhance(view.pixels)
    enhanced = steps["enhanced"]
    scores = segmenter(enhanced)
    masks = Masks(enlarged(view.masks.leaf), enlarged(scores[..., 1] - scores[..., 0]))
    lesion = (masks.at_size(SIDE, SIDE) == LESION).view(np.uint8)
    region = lesion if np.count_nonzero(lesion) >= LEAST_REGION else leaf_of(view)
    steps["mask"] = outlined(enhanced, masks)
    return Description.of(measure(enhanced, region), masks, steps)


def load(bundle: Bundle) -> Callable[[View], Reading]:
    settings, classifier = read_settings(bundle, Calibrated), Graph(bundle.part("classifier"))
    segmenter = PictureNetwork(bundle.part("frcnnet"))

    def read(view: View) -> Reading:
        description = describe(view, segmenter)
        return description.reading(classifier.run(description.features)[0], settings)

    return read
