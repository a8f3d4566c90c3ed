"""Three networks describe the leaf in YCbCr, and the features that grey wolves kept are classed."""

from collections.abc import Callable, Mapping

import numpy as np

from leafwatch.arrays import Floats, Pixels
from leafwatch.bundle import Bundle
from leafwatch.methods.description import Calibrated, Description, read_settings, squared
from leafwatch.methods.networks import PictureNetwork
from leafwatch.methods.steps.colour import to_ycbcr
from leafwatch.pipeline.network import Reading, View
from leafwatch.pipeline.tflite import Graph

NETWORKS = ("sidnet", "darknet", "alexnet")
"""The parts that give features, in the order of fusion. A bundle may lack the last two."""


def prepare(view: View) -> Pixels:
    return to_ycbcr(squared(view.pixels))


def networks_in(parts: Mapping[str, bytes]) -> dict[str, PictureNetwork]:
    return {role: PictureNetwork(parts[role]) for role in NETWORKS if role in parts}


def features_of(picture: Pixels, networks: Mapping[str, PictureNetwork]) -> dict[str, Floats]:
    return {role: network(picture) for role, network in networks.items()}


def load(bundle: Bundle) -> Callable[[View], Reading]:
    settings, classifier = read_settings(bundle, Calibrated), Graph(bundle.part("classifier"))
    networks = networks_in({**bundle.parts, "sidnet": bundle.part("sidnet")})

    def read(view: View) -> Reading:
        picture = prepare(view)
        features = features_of(picture, networks)
        fused = np.concatenate(list(features.values()))
        values = {
            f"{role} {name}": float(summary(found))
            for role, found in features.items()
            for name, summary in (("features", len), ("mean", np.mean), ("largest", np.max))
        }
        description = Description(fused, view.masks, {"ycbcr": picture}, values)
        return description.reading(classifier.run(fused)[0], settings)

    return read
