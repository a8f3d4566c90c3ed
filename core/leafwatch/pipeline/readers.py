"""Turn a view into class probabilities and masks, for each kind of model a bundle can hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from importlib import import_module

import cv2
import numpy as np

from leafwatch.arrays import Floats
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import (
    FeatureHead,
    LinearHead,
    Manifest,
    Method,
    PictureClassifier,
    Segmenter,
)
from leafwatch.errors import BundleError
from leafwatch.pipeline.masks import Masks
from leafwatch.pipeline.network import Linear, Reading, View, decode_matrix, softmax
from leafwatch.pipeline.tflite import Graph, PictureGraph

Reader = Callable[[View], Reading]
_FAINTEST = 1e-4
"""Int8 rounds a small probability to zero, which has no logarithm."""


def load_reader(bundle: Bundle, feature_count: int) -> Reader:
    """The bundle's classifier, with its segmenter if it brings one."""
    classify, kind = _load_classifier(bundle, feature_count), bundle.manifest.segmenter
    if kind is None:
        return classify
    segmenter = PictureGraph(bundle.part("segmenter"), kind.input)

    def read(view: View) -> Reading:
        masks = masks_from(segmenter.run(view.pixels)[0], kind, view.masks)
        return classify(replace(view, masks=masks))

    return read


def finest_side(manifest: Manifest) -> int:
    """How many pixels each way a region needs, for the most demanding part of the model."""
    kinds = manifest.classifier, manifest.segmenter
    inputs = [kind.input for kind in kinds if isinstance(kind, PictureClassifier | Segmenter)]
    return max(round(min(i.width, i.height) / (i.crop or 1)) for i in (manifest.input, *inputs))


def _load_classifier(bundle: Bundle, feature_count: int) -> Reader:
    match kind := bundle.manifest.classifier:
        case LinearHead():
            head = Linear(decode_matrix(bundle.part("head"), feature_count))
            return lambda view: Reading(head(view.features), view.masks)
        case FeatureHead():
            graph = Graph(bundle.part("head"))
            return lambda view: Reading(graph.run(view.features)[0], view.masks)
        case PictureClassifier():
            classifier = PictureGraph(bundle.part("classifier"), kind.input)
            return lambda view: Reading(
                probabilities_from(classifier.run(view.pixels)[0], kind), view.masks
            )
        case Method():
            reader: Reader = import_module("leafwatch.methods").load_method(bundle)
            return reader


def probabilities_from(scores: Floats, kind: PictureClassifier) -> Floats:
    """From a classifier's output. A lone score is that of the second of two classes."""
    scores = scores.ravel()
    if scores.size == 1:
        scores = np.append(np.float32(0) if kind.output == "logits" else 1 - scores, scores)
    return softmax(_as_logits(scores, kind))


def masks_from(maps: Floats, kind: Segmenter, built_in: Masks) -> Masks:
    """From a segmenter's output; the `built_in` masks give the leaf if it does not."""
    channels = as_channels(maps)
    named = {kind.lesion_channel, kind.leaf_channel} - {None}
    if not named <= set(range(len(channels))):
        raise BundleError("the segmenter lacks a channel that the manifest names")
    logits = _as_logits(channels, kind)
    lesion = logits[kind.lesion_channel]
    leaf = None if kind.leaf_channel is None else logits[kind.leaf_channel]
    if others := [logit for index, logit in enumerate(logits) if index not in named]:
        # With a background channel, the classes compete for each pixel.
        background = reduce(np.maximum, others)
        rival = background if leaf is None else np.maximum(background, leaf)
        leaf = None if leaf is None else np.maximum(leaf, lesion) - background
        lesion = lesion - rival
    elif kind.output == "probabilities":
        against = _as_logits(1 - channels, kind)
        lesion = lesion - against[kind.lesion_channel]
        leaf = None if leaf is None else leaf - against[kind.leaf_channel]
    if leaf is None:
        leaf = np.asarray(cv2.resize(built_in.leaf, lesion.shape[::-1]), np.float32)
    return Masks(leaf, lesion)


def as_channels(maps: Floats) -> Floats:
    """A segmenter's output with its channels first; they are fewer than its rows and columns."""
    if maps.ndim == 2:
        return maps[None]
    return maps if maps.shape[0] < maps.shape[2] else np.ascontiguousarray(maps.transpose(2, 0, 1))


def _as_logits(values: Floats, kind: PictureClassifier | Segmenter) -> Floats:
    return values if kind.output == "logits" else np.log(np.maximum(values, _FAINTEST))
