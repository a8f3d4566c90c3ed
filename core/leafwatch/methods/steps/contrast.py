"""Bring out lesions: a contrast stretch, local contrast, and haze reduction."""

import cv2
import numpy as np

from leafwatch.arrays import Pixels

_CLIPPED_SHARE = 0.01
_WINDOW = (15, 15)
_BETA = 0.5
_MOST_GAIN = 2.0
_HAZE_REMOVED = 0.6


def stretch(pixels: Pixels) -> Pixels:
    """Spread the middle 98% of the levels over 0-255, alike in each channel so that hues stay."""
    below = np.bincount(pixels.ravel(), minlength=256).cumsum() / pixels.size
    low, high = below.searchsorted([_CLIPPED_SHARE, 1 - _CLIPPED_SHARE])
    if low == high:
        return pixels
    levels = np.interp(np.arange(256), (low, high), (0, 255)).round().astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, levels), np.uint8)


def local_contrast(pixels: Pixels) -> Pixels:
    """Amplify each pixel's brightness against its window's, the more the flatter the window.

    The gain is beta x the picture's mean / the window's deviation, kept between 1 and 2.
    """
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    mean = cv2.blur(grey, _WINDOW)
    deviation = np.sqrt(np.maximum(cv2.blur(grey * grey, _WINDOW) - mean * mean, 1e-6))
    gain = np.clip(_BETA * grey.mean() / deviation, 1, _MOST_GAIN)
    return _to_bytes(pixels + ((gain - 1) * (grey - mean))[..., None])


def reduce_haze(pixels: Pixels) -> Pixels:
    """Undo `seen = scene x t + light x (1 - t)`, with t from the dark channel's local minima."""
    red, green, blue = cv2.split(pixels)
    dark = cv2.erode(cv2.min(cv2.min(red, green), blue), np.ones(_WINDOW, np.uint8))
    light = max(float(pixels.max()), 1.0)
    haze = cv2.blur(dark.astype(np.float32), _WINDOW) / light
    transmission = 1 - _HAZE_REMOVED * haze
    return _to_bytes((pixels - np.float32(light)) / transmission[..., None] + light)


def _to_bytes(levels: np.ndarray) -> Pixels:
    return np.asarray(np.clip(levels + 0.5, 0, 255), np.uint8)
