"""A pulsing neuron model signs the leaf, and ANFIS classes the signature (Thyagharajan, Raji)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from leafwatch.bundle import Bundle
from leafwatch.methods.description import (
    Calibrated,
    Description,
    as_rgb,
    leaf_of,
    only,
    read_settings,
    squared,
)
from leafwatch.methods.steps.colour import to_grey, to_lab
from leafwatch.methods.steps.fuzzy_cmeans import foreground
from leafwatch.methods.steps.mamdani import neuron_constants
from leafwatch.methods.steps.pulses import pulses
from leafwatch.methods.steps.statistics import entropy
from leafwatch.methods.steps.wavelets import denoise
from leafwatch.pipeline.network import Reading, View
from leafwatch.pipeline.tflite import Graph

Channels = Literal["colour", "grey"]

_SHOWN = (2, 8, 16, 23)
"""The iterations that the paper pictures."""
_WIDENED = np.clip(3 * (np.arange(256) - 128) + 128, 0, 255).astype(np.uint8)
"""A leaf's a* and b* use about a third of a byte's range."""


class Settings(Calibrated, frozen=True, kw_only=True):
    channels: Channels


def describe(view: View, channels: Channels) -> Description:
    pixels = squared(view.pixels)
    denoised = denoise(to_grey(pixels))
    leaf = foreground(denoised, leaf_of(view))
    area = int(np.count_nonzero(leaf))
    values = {"entropy": entropy(np.array([area, leaf.size - area]) / leaf.size)}
    constants = neuron_constants(values["entropy"])
    steps = {"denoised": as_rgb(denoised), "segmented": as_rgb(only(denoised, leaf))}

    planes = {"grey": denoised}
    if channels == "colour":
        chroma = _WIDENED[to_lab(pixels)]
        planes |= {"a*": chroma[..., 1], "b*": chroma[..., 2]}
    left, top, width, height = cv2.boundingRect(leaf)
    box = np.s_[top : top + height, left : left + width]
    for name, plane in planes.items():
        # A running total: a pulse one iteration late changes it a little, and a count a lot.
        total = 0
        for iteration, fired in enumerate(pulses(plane[box], leaf[box], constants), 1):
            total += int(np.count_nonzero(fired))
            values[f"{name} pulses a neuron by {iteration}"] = total / area
            if name == "grey" and iteration in _SHOWN:
                steps[f"pulses-{iteration:02}"] = picture = np.zeros_like(pixels)
                picture[box] = as_rgb(fired * np.uint8(255))
    description = Description.of(values, view.masks, steps)
    return replace(description, values=constants._asdict() | values)


def load(bundle: Bundle) -> Callable[[View], Reading]:
    settings, anfis = read_settings(bundle, Settings), Graph(bundle.part("classifier"))

    def read(view: View) -> Reading:
        description = describe(view, settings.channels)
        return description.reading(anfis.run(description.features)[0], settings)

    return read
