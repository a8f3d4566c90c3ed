"""Train `alexnet` by SGD on crops, flips and colour changes of the cut-out leaves."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
import torch

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.errors import LeafwatchError
from leafwatch.methods.alexnet import CROP, middle, prepare
from leafwatch.methods.description import SIDE, Calibrated, only
from leafwatch.methods.steps.colour import to_grey
from leafwatch.photos import resize
from leafwatch_converter.heads.linear import fit_temperature
from leafwatch_converter.job import Job
from leafwatch_converter.methods.bundling import classes_of, inner_folds, packed, views
from leafwatch_converter.methods.networks.alexnet import AlexNet
from leafwatch_converter.methods.networks.fitting import OnBytes, as_batch, fit_classes, turned
from leafwatch_converter.methods.networks.weights import pretrained_alexnet
from leafwatch_converter.tflite.quantizing import to_int8
from leafwatch_converter.weather import recolour

_SIDE_FROM_SCRATCH = 95
_JITTER = 0.15
_CALIBRATION_PICTURES = 24


class Options(msgspec.Struct, frozen=True):
    weights: str | None = None
    side: Annotated[int, msgspec.Meta(ge=63, le=CROP)] | None = None
    epochs: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 12


def train(job: Job, options: Options) -> Bundle:
    torch.manual_seed(0)
    if options.weights:
        if options.side not in (None, CROP):
            raise LeafwatchError(f"pretrained AlexNet weights need side={CROP}")
        side, rate = CROP, 0.001
        layers, origin = pretrained_alexnet(options.weights)
        layers.give_classes(len(job.labels))
    else:
        side, rate = options.side or _SIDE_FROM_SCRATCH, 0.02
        layers, origin = AlexNet(len(job.labels), side), "scratch, with no pretrained weights"
        layers.normalise_batches()
    network = OnBytes(layers, side)

    def varied(pixels: Pixels, rng: np.random.Generator) -> Pixels:
        top, left = rng.integers(SIDE - CROP + 1, size=2)
        small = turned(resize(pixels[top : top + CROP, left : left + CROP], side, side), rng)
        return only(recolour(small, rng, _JITTER), to_grey(small))

    def centred(pictures: Sequence[Pixels]) -> torch.Tensor:
        return as_batch([resize(middle(pixels), side, side) for pixels in pictures])

    pictures = np.stack([prepare(view)["segmented"] for view in views(job)])
    classes, held = classes_of(job), inner_folds(job) == 0
    optimiser = torch.optim.SGD(network.parameters(), rate, 0.9, weight_decay=5e-4, fused=True)
    fit_classes(network, optimiser, pictures[~held], classes[~held], varied, options.epochs)
    with torch.no_grad():
        logits = torch.cat([network(centred([pixels])) for pixels in pictures[held]])
    temperature, _ = fit_temperature(logits.numpy(), classes[held])
    typical = centred(list(pictures[:: -(-len(pictures) // _CALIBRATION_PICTURES)]))
    return packed(
        job,
        "alexnet",
        {"classifier": to_int8(network.to_tflite(), typical.numpy()[:, None])},
        Calibrated(temperature=temperature),
        [f"AlexNet was trained from {origin}, at {side} pixels for {options.epochs} epochs."],
    )
