"""The colour spaces that the papers measure in, as bytes."""

import cv2
import numpy as np

from leafwatch.arrays import Pixels

# ITU-R BT.601 in the studio range, as MATLAB has it. OpenCV's YCrCb uses the full range.
_YCBCR = np.array(
    [
        [65.738 / 256, 129.057 / 256, 25.064 / 256, 16],
        [-37.945 / 256, -74.494 / 256, 112.439 / 256, 128],
        [112.439 / 256, -94.154 / 256, -18.285 / 256, 128],
    ]
)


def to_grey(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)


def to_lab(pixels: Pixels) -> Pixels:
    """L* from 0 to 255; a* and b* with 128 added."""
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab), np.uint8)


def to_ycbcr(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.transform(pixels, _YCBCR), np.uint8)


def to_hsi(pixels: Pixels) -> Pixels:
    """Hue (a turn is 255), saturation and intensity, in the geometric form."""
    red, green, blue = cv2.split(pixels.astype(np.float32))
    turns = np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue) / (2 * np.pi)
    intensity = (red + green + blue) / 3
    saturation = (intensity - np.minimum(np.minimum(red, green), blue)) / (intensity + 1e-6)
    channels = [255 * (turns + (turns < 0)), 255 * saturation, intensity]
    return np.asarray(cv2.convertScaleAbs(np.dstack(channels)), np.uint8)


def colour_spaces(pixels: Pixels) -> dict[str, Pixels]:
    """The picture in four spaces, whose names spell their channels."""
    return {
        "RGB": pixels,
        "HSI": to_hsi(pixels),
        "Lab": to_lab(pixels),
        "HSV": np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL), np.uint8),
    }
