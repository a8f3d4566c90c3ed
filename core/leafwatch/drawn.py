"""Drawn leaves with exact masks: for the demo and the tests, never for a reported figure."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from leafwatch.arrays import Floats, Pixels
from leafwatch.pipeline.masks import LEAF, LESION

LABELS = ("healthy", "blight", "leaf_spot", "rust")

# Per disease: most spots, their final radius in leaf lengths, and the centre, rim and halo colours.
_LOOKS = {
    "blight": (4, 0.105, (112, 82, 48), (62, 42, 28), (158, 152, 52)),
    "leaf_spot": (18, 0.026, (176, 150, 112), (72, 36, 34), (128, 132, 48)),
    "rust": (30, 0.017, (186, 84, 20), (226, 142, 30), (178, 172, 48)),
}


@dataclass(frozen=True)
class Drawing:
    pixels: Pixels
    mask: Pixels
    """0 background, 1 leaf, 2 lesion."""


def draw_leaf(
    seed: int, label: str = "healthy", spread: float = 0.6, *, side: int = 512, moment: int = 0
) -> Drawing:
    """One leaf before a canopy, `side` pixels square.

    A seed is one leaf. Its lesions appear and grow as `spread` goes from 0 to 1, and each
    `moment` moves it a little in the wind and changes the light.
    """
    rng, now = np.random.default_rng(seed), np.random.default_rng([seed, moment])
    picture = _canopy(rng, side)
    angle = rng.uniform(0, 2 * np.pi) + now.normal(0, 0.03)
    length = side * rng.uniform(0.78, 0.9)
    y, x = np.indices((side, side), np.float32) - np.float32(side / 2)
    x, y = x + float(now.normal(0, side * 0.006)), y + float(now.normal(0, side * 0.006))
    cos, sin = float(np.cos(angle) / length), float(np.sin(angle) / length)
    along = x * cos + y * sin + 0.5  # 0 at the stalk, 1 at the tip
    across = y * cos - x * sin + rng.uniform(-0.22, 0.22) * (along - 0.5) ** 2
    breadth = rng.uniform(0.2, 0.27)
    half_width = _half_width(along, breadth) * (
        1 + 0.03 * ((along * 34) % 1) + 0.02 * blotches(rng, side, 9)
    )
    cover = np.clip((half_width - np.abs(across)) * length, 0, 1)
    surface = _blade(rng, along, across, half_width, side)
    mask = (cover > 0.5).astype(np.uint8) * np.uint8(LEAF)
    if label != "healthy":
        surface, lesions = _infected(rng, surface, along, across, breadth, label, spread)
        mask[lesions & (cover > 0.5)] = LESION
    stalk = np.clip((0.007 - np.abs(across)) * length, 0, 1) * (along < 0.03)
    shadow = np.roll(cv2.GaussianBlur(cover, (0, 0), side / 60), side // 40, (0, 1))
    picture = _mix(picture * (1 - 0.45 * shadow[..., None]), (128, 132, 62), stalk)
    picture = _mix(picture, surface, cover) * now.uniform(0.92, 1.08)
    picture += 2 * now.standard_normal(picture.shape, np.float32)
    return Drawing(np.clip(picture, 0, 255).astype(np.uint8), mask)


def _half_width(along: Floats, breadth: float) -> Floats:
    inside = np.clip(along, 0, 1)
    return np.asarray(
        breadth * np.abs(np.sin(np.pi * inside**0.8)) ** 0.85 * (1.12 - 0.34 * inside**2),
        np.float32,
    )


def _blade(rng: Generator, along: Floats, across: Floats, half_width: Floats, side: int) -> Floats:
    """Green with a midrib, arching side veins, a quilted relief and the sky's sheen."""
    green = np.array([68, 122, 46], np.float32) + rng.uniform(-1, 1, 3).astype(np.float32) * (
        12,
        10,
        12,
    )
    outward = np.abs(across) / (half_width + 1e-3)
    phase = (along - 0.55 * np.abs(across) - 1.5 * across**2) * rng.uniform(7, 10) + 0.4 * (
        across > 0
    )
    phase += 0.035 * blotches(rng, side, 14)
    from_vein = np.abs(phase % 1 - 0.5)
    relief = (
        1
        + 0.07 * np.sin(2 * np.pi * phase)
        - 0.1 * np.exp(-from_vein * 9)
        + 0.09 * np.tanh(across * 60)
    )
    mottle = (
        1
        + 0.05 * blotches(rng, side, 5)
        + 0.025 * blotches(rng, side, 60)
        + 0.02 * blotches(rng, side, 170)
    )
    surface = (
        green * (relief * mottle * (1 - 0.12 * np.clip(outward, 0, 1) ** 6))[..., None]
    ).astype(np.float32)
    netting = 0.1 * np.exp(-((blotches(rng, side, 55) * 6) ** 2))
    side_veins = 0.55 * np.exp(-((from_vein / 0.028) ** 2)) * np.clip(1.1 - outward, 0, 1)
    midrib = 0.85 * np.exp(-((across / (0.0085 - 0.0065 * np.clip(along, 0, 1))) ** 2))
    surface = _mix(surface, (158, 186, 104), np.maximum(np.maximum(netting, side_veins), midrib))
    return _mix(
        surface, (200, 220, 215), np.clip(0.09 * blotches(rng, side, 4) * relief**4, 0, 0.2)
    )


def _infected(
    rng: Generator,
    surface: Floats,
    along: Floats,
    across: Floats,
    breadth: float,
    label: str,
    spread: float,
) -> tuple[Floats, NDArray[np.bool_]]:
    count, radius, centre, rim, halo = _LOOKS[label]
    side = len(surface)
    nearest = np.full(along.shape, 9, np.float32)  # distance to a spot, in that spot's radii
    for index, (u, v, size) in enumerate(
        rng.uniform((0.12, -0.8, 0.55), (0.88, 0.8, 1.2), (count, 3)).tolist()
    ):
        if (age := spread - 0.8 * index / count) > 0:
            v *= float(_half_width(np.array(u, np.float32), breadth))
            nearest = np.minimum(
                nearest, np.hypot(along - u, across - v) / (radius * size * (0.4 + 0.75 * age))
            )
    nearest *= 1 + 0.11 * blotches(rng, side, int(1.4 / radius)) + 0.04 * blotches(rng, side, 110)
    surface = _mix(surface, halo, 0.8 * np.clip((1.6 - nearest) / 0.6, 0, 1) ** 2)
    dead = _mix(np.full_like(surface, centre), rim, np.clip((nearest - 0.45) / 0.3, 0, 1))
    dead *= (1 + 0.08 * np.sin(nearest * 22) + 0.09 * blotches(rng, side, 150))[..., None]
    return _mix(surface, dead, np.clip((1.06 - nearest) / 0.12, 0, 1)), nearest < 1


def _canopy(rng: Generator, side: int) -> Floats:
    """Unfocused foliage with gaps of sky."""
    small = np.full((160, 160, 3), (26, 40, 22), np.uint8)
    for layer in range(170):
        x, y, angle = rng.integers(0, (160, 160, 180)).tolist()
        if layer % 28 == 0:
            cv2.line(small, (x, y), (y, angle), (74, 58, 42), 3, cv2.LINE_AA)
        elif layer % 17 == 0:
            cv2.circle(small, (x, y), int(rng.integers(2, 6)), (206, 224, 232), -1, cv2.LINE_AA)
        else:
            colour = np.array([74 + rng.uniform(-14, 34), 116, 50]) * rng.uniform(0.3, 1.35)
            cv2.ellipse(
                small,
                (x, y),
                (int(rng.integers(8, 20)), int(rng.integers(4, 8))),
                angle,
                0,
                360,
                colour.tolist(),
                -1,
            )
    soft = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 1.7)
    return np.asarray(cv2.resize(soft, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def blotches(rng: Generator, side: int, cells: int) -> Floats:
    """Smooth noise of about unit deviation, `cells` features across."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def _mix(under: Floats, over: Floats | tuple[int, int, int], share: Floats) -> Floats:
    return np.asarray(under + share[..., None] * (np.asarray(over, np.float32) - under), np.float32)
