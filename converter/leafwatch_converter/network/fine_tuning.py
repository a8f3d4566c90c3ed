"""Train the whole network on a grower's photos, then a head on the result."""

from dataclasses import replace

import cv2
import numpy as np
from sklearn.linear_model import Ridge

from leafwatch.arrays import Pixels
from leafwatch.batch import run_all
from leafwatch.bundle import Bundle
from leafwatch.errors import LeafwatchError
from leafwatch.photos import Photo
from leafwatch.pipeline.masks import LEAF, LESION
from leafwatch.pipeline.model import Model
from leafwatch.pipeline.network import Network
from leafwatch_converter.folders import LabelledPhoto, read_mask
from leafwatch_converter.heads.examples import Examples
from leafwatch_converter.heads.focus import fit_focus
from leafwatch_converter.heads.trainer import train_head
from leafwatch_converter.job import Job
from leafwatch_converter.network.examples import Corpus, Example
from leafwatch_converter.network.export import export
from leafwatch_converter.network.fitting import fit
from leafwatch_converter.network.leafnet import INPUT, SIDE
from leafwatch_converter.network.restore import restore
from leafwatch_converter.network.scenes import Scenes

_STEPS = 300
_RATE = 0.25
"""Gentle, because the gate's examples of non-leaves can follow only a small change of features."""


def fine_tune(job: Job) -> Bundle:
    options = dict(job.options)
    steps = options.pop("steps", str(_STEPS))
    if options or not steps.isdecimal() or int(steps) < 1:
        raise LeafwatchError("fine-tune has one option, steps, a whole number from 1")

    def example(model: Model, photo: LabelledPhoto) -> Example:
        source = Photo(photo.path)
        pixels = source.thumbnail(2 * SIDE)
        size = pixels.shape[1], pixels.shape[0]
        healthy = photo.label == job.healthy
        found = model.network.look(pixels).masks.at_size(*size)
        leaf, lesions = found >= LEAF, (found == LESION) & (not healthy)
        if photo.mask:
            drawn = read_mask(photo.mask, (source.width, source.height))
            drawn = np.asarray(cv2.resize(drawn, size, interpolation=cv2.INTER_NEAREST_EXACT))
            lesions = drawn == LESION
            leaf = drawn >= LEAF if (drawn == LEAF).any() else leaf | lesions
        return Example(
            pixels,
            species=1,
            label=job.index(photo),
            diseased=float(not healthy),
            leaf=leaf.astype(np.uint8) * 255,
            lesions=lesions.astype(np.uint8) * 255,
            lesions_exact=bool(photo.mask and lesions.any()),
        )

    examples = list(run_all(job.base, example, job.photos, progress="reading photos"))
    groups = [[e for e in examples if e.label == index] for index in range(len(job.labels))]
    corpus = Corpus(groups, [1] * len(groups), [0, len(job.labels)], canopies=[], non_leaves=[])
    network = restore(job.base.part("network"))
    fit(network, corpus, steps=int(steps), rate=_RATE)
    scenes = Scenes(corpus, seed=1)
    quantized = export(network, scenes.for_calibration())
    tuned, sharp = Network(quantized, INPUT), scenes.sharp(1000)
    carried = _carried_over(job.base, tuned, sharp)
    base = job.base.changed(
        {
            "network": quantized,
            "focus": fit_focus(tuned, sharp, list(carried.features)),
            "examples": carried.to_bytes(),
        }
    )
    return train_head(replace(job, base=base, options={}, features={}))


def _carried_over(base: Bundle, tuned: Network, pictures: list[Pixels]) -> Examples:
    """The base's examples of other plants and things, about as the tuned network would see them.

    Their pictures are not at hand, so a linear map of how the features moved stands in. It is
    fitted on pictures in false colours too, or it would know nothing beyond this crop.
    """
    rng = np.random.default_rng(0)
    false = [
        np.ascontiguousarray(pixels[..., rng.permutation(3)] ^ np.uint8(255 * (index % 2)))
        for index, pixels in enumerate(pictures[::2])
    ]
    old, new = (
        np.stack([network.look(pixels).features for pixels in pictures + false])
        for network in (Model(base).network, tuned)
    )
    drift = Ridge(alpha=len(old) * float(old.var(axis=0).mean())).fit(old, new - old)
    examples = Examples.read(base)
    return Examples(examples.features + drift.predict(examples.features), examples.kinds)
