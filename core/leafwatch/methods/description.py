"""What every method makes of a view on the way to a class."""

from dataclasses import dataclass, field
from typing import Annotated, TypeVar

import cv2
import msgspec
import numpy as np

from leafwatch.arrays import Floats, Pixels
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import Method
from leafwatch.errors import BundleError
from leafwatch.photos import resize
from leafwatch.pipeline.examination import paint
from leafwatch.pipeline.masks import Masks
from leafwatch.pipeline.network import Reading, View, softmax

SIDE = 256
"""The image steps work on a square of this many pixels, as in the papers."""
LEAST_REGION = 64
"""Pixels below which a region's statistics say nothing."""
_MISSED_LEAF_SHARE = 0.03


class Calibrated(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that every method stores in its manifest."""

    temperature: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    """What class scores are divided by, so that confidence matches accuracy."""


_Settings = TypeVar("_Settings", bound=Calibrated)


def read_settings(bundle: Bundle, kind: type[_Settings]) -> _Settings:
    method = bundle.manifest.classifier
    assert isinstance(method, Method)
    try:
        return msgspec.convert(method.settings, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BundleError(f"the settings of {method.name} are damaged: {error}") from error


@dataclass(frozen=True)
class Description:
    """A view as a classifier's input. Training and diagnosis get it from the same code."""

    features: Floats
    masks: Masks
    steps: dict[str, Pixels]
    values: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, values: dict[str, float], masks: Masks, steps: dict[str, Pixels]) -> "Description":
        """For features that all have names."""
        return cls(np.array(list(values.values()), np.float32), masks, steps, values)

    def reading(self, scores: Floats, settings: Calibrated) -> Reading:
        return Reading(softmax(scores / settings.temperature), self.masks, self.steps, self.values)


def squared(pixels: Pixels) -> Pixels:
    return resize(pixels, SIDE, SIDE)


def enlarged(logits: Floats) -> Floats:
    return np.asarray(cv2.resize(logits, (SIDE, SIDE)), np.float32)


def leaf_of(view: View, inset: int = 0) -> Pixels:
    """1 on the leaf that the pipeline found, less `inset` pixels of rim. It is never empty."""
    covered = np.minimum(view.masks.at_size(SIDE, SIDE), 1)
    leaf = np.asarray(cv2.erode(covered, np.ones((3, 3), np.uint8), iterations=inset), np.uint8)
    if np.count_nonzero(leaf) >= LEAST_REGION:
        return leaf
    # The mask can miss a dry, curled leaf, and still rate it above its background.
    logits = enlarged(view.masks.leaf)
    return np.asarray(logits >= np.quantile(logits, 1 - _MISSED_LEAF_SHARE), np.uint8)


def only(pixels: Pixels, region: Pixels) -> Pixels:
    """The picture, black outside the region."""
    return np.asarray(cv2.bitwise_and(pixels, pixels, mask=region), np.uint8)


def outlined(pixels: Pixels, masks: Masks) -> Pixels:
    return paint(pixels, masks.at_size(SIDE, SIDE))


def as_rgb(grey: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), np.uint8)
