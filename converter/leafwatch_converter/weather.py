"""Vary a picture as light, rain and cheap cameras do."""

import cv2
import numpy as np
from numpy.random import Generator

from leafwatch.arrays import Pixels
from leafwatch.drawn import blotches

_GREY = np.full((3, 3), 1 / 3)
_ROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)


def recolour(pixels: Pixels, rng: Generator, strength: float) -> Pixels:
    """Another exposure, white balance, saturation and tone curve; `strength` runs from 0 to 1."""
    saturation = np.exp(rng.normal(0, 0.3 * strength))
    matrix = _GREY + saturation * (np.eye(3) - _GREY) + rng.normal(0, 0.1 * strength) * _ROUND_GREY
    gains = np.exp(rng.normal(0, 0.25 * strength) + rng.normal(0, 0.07 * strength, 3))
    haze = rng.normal(0, 12 * strength)
    mixed = cv2.transform(pixels, np.column_stack([gains[:, None] * matrix, np.full(3, haze)]))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25 * strength))
    return np.asarray(cv2.LUT(mixed, curve.astype(np.uint8)), np.uint8)


def sunlight(pixels: Pixels, rng: Generator) -> Pixels:
    """Dappled shade, or the sky's sheen on a glossy leaf: the usual false lesions."""
    height, width = pixels.shape[:2]
    field = blotches(rng, max(height, width), int(rng.integers(2, 8)))[
        :height, :width
    ] - rng.uniform(0, 0.8)
    cover = np.clip(field * rng.choice([0.6, 2, 10]), 0, 1).astype(np.float32)
    if rng.random() < 0.6:
        lit = cv2.convertScaleAbs(pixels, alpha=rng.choice([rng.uniform(0.35, 0.8), 1.5]))
    else:
        share = rng.uniform(0.1, 0.4)
        lit = cv2.transform(
            pixels, np.column_stack([np.eye(3) * (1 - share), share * np.array([215, 230, 255])])
        )
    return np.asarray(cv2.blendLinear(lit, pixels, cover, 1 - cover), np.uint8)


def rain(pixels: Pixels, rng: Generator) -> Pixels:
    """Drops: a darker rim and a glint each."""
    wet = pixels.copy()
    height, width = pixels.shape[:2]
    for x, y, radius in rng.integers(
        (0, 0, 1), (width, height, 5), (rng.integers(5, 40), 3)
    ).tolist():
        rim = (pixels[y, x] * 0.65).tolist()
        cv2.circle(wet, (x, y), radius, rim, 1, cv2.LINE_AA)
        cv2.circle(wet, (x, y - radius // 2), radius // 3, (235, 240, 245), -1, cv2.LINE_AA)
    return wet


def camera(pixels: Pixels, rng: Generator) -> Pixels:
    """Softness or sharpening, sensor noise and JPEG loss."""
    chance = rng.random()
    if chance < 0.25:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.1)), np.uint8)
    elif chance < 0.6:
        amount = rng.uniform(0.3, 1.8)
        soft = cv2.GaussianBlur(pixels, (5, 5), 1.0)
        pixels = np.asarray(cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0), np.uint8)
    if rng.random() < 0.2:
        noise = rng.integers(0, 256, pixels.shape, np.uint8)
        amount = rng.uniform(0.02, 0.08)
        pixels = np.asarray(cv2.addWeighted(pixels, 1, noise, amount, -128 * amount), np.uint8)
    if rng.random() < 0.3:
        _, encoded = cv2.imencode(
            ".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
        )
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)
    return pixels


def weather(pixels: Pixels, rng: Generator, strength: float) -> Pixels:
    """All of the above, each now and then."""
    pixels = recolour(pixels, rng, strength)
    if rng.random() < 0.45 * strength:
        pixels = sunlight(pixels, rng)
    if rng.random() < 0.06 * strength:
        pixels = rain(pixels, rng)
    return camera(pixels, rng) if rng.random() < 0.3 + strength else pixels


def smear(pixels: Pixels, rng: Generator) -> Pixels:
    """Blur past judging: out of focus, or shaken."""
    if rng.random() < 0.6:
        blurred = cv2.GaussianBlur(pixels, (0, 0), np.exp(rng.uniform(np.log(2.2), np.log(14))))
    else:
        length = int(rng.integers(13, 45))
        x, y = (length * np.array([np.cos(angle := rng.uniform(0, np.pi)), np.sin(angle)])).astype(
            int
        )
        streak, middle = np.zeros((length, length), np.float32), length // 2
        cv2.line(streak, (middle - x, middle - y), (middle + x, middle + y), (1,))
        blurred = cv2.filter2D(pixels, -1, streak / streak.sum())
    return camera(np.asarray(blurred, np.uint8), rng)


def reframe(layers: Pixels, rng: Generator) -> Pixels:
    """Turned, mirrored and a little closer."""
    height, width = layers.shape[:2]
    left, right, top, bottom = (rng.uniform(0, 0.1, 4) * (width, width, height, height)).astype(int)
    closer = layers[top : height - bottom, left : width - right][:: rng.choice([-1, 1])]
    return np.ascontiguousarray(np.rot90(closer, int(rng.integers(4))))


def vary(pixels: Pixels, rng: Generator) -> Pixels:
    """Another photo of the same leaf."""
    return weather(reframe(pixels, rng), rng, rng.uniform(0, 0.6))
