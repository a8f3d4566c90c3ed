"""Fit the part that tells a blurred picture from a sharp one by the network's features."""

from collections.abc import Sequence

import numpy as np

from leafwatch.arrays import Floats, Pixels
from leafwatch.photos import resize
from leafwatch.pipeline.network import Network, encode_matrix
from leafwatch_converter.heads.linear import fit_linear
from leafwatch_converter.weather import smear


def fit_focus(network: Network, pictures: Sequence[Pixels], more: Sequence[Floats] = ()) -> bytes:
    """From hundreds of sharp pictures, and the features of `more`.

    Edge statistics do worse: noise and shake fool them.
    """
    rng = np.random.default_rng(0)
    side = network.side
    # The smallest tiles that are judged are enlarged, and must not pass for blurred.
    sharp = [
        resize(pixels, *[side * 2 // 5 if index % 5 == 0 else side] * 2)
        for index, pixels in enumerate(pictures)
    ]
    blurred = [smear(resize(pixels, side, side), rng) for pixels in pictures]
    features = np.stack([*more, *(network.look(pixels).features for pixels in sharp + blurred)])
    kinds = np.repeat([0, 1], [len(more) + len(sharp), len(blurred)])
    return encode_matrix(fit_linear(features, kinds, 2, penalty=0.0003))
