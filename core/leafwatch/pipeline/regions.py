"""Decide where in a frame to look, at a scale where a 3 mm spot survives."""

import math
from collections.abc import Sequence

import numpy as np

from leafwatch.arrays import Pixels
from leafwatch.diagnosis import Box
from leafwatch.pipeline.masks import Masks

Area = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the frame from 0 to 1."""

LEAST_LEAF_PIXELS = 100
"""On an 80 mm leaf this leaves a 3 mm spot about four pixels wide."""
MOST_LEAVES_ACROSS = 100
ONE_VIEW_LEAVES = 2.3
"""Up to this many leaves across, by the network's estimate, are judged in one view."""
_TILE_LEAVES = 1.1
_TILE_STEP = 0.6


def tiles(width: int, height: int, leaves_across: float) -> list[Box]:
    """Overlapping squares, each a little larger than a leaf, that cover the frame."""
    side = min(width, height, round(_TILE_LEAVES * width / leaves_across))

    def starts(length: int) -> list[int]:
        count = math.ceil((length - side) / (side * _TILE_STEP) - 0.1) + 1
        return [
            round(start) for start in np.linspace(0, length - side, max(count, 1 + (length > side)))
        ]

    return [
        (left, top, left + side, top + side) for top in starts(height) for left in starts(width)
    ]


def around_leaf(masks: Masks, width: int, height: int, side: int) -> Box | None:
    """A closer view of a lone leaf, or None where it would show the network little more."""
    left, top, right, bottom = masks.leaf_bounds()
    share = max(right - left, bottom - top)
    has_detail = min(width, height) > 2 * side
    if not 0 < share < (0.55 if has_detail else 0.3):
        return None
    length = max(1.3 * max((right - left) * width, (bottom - top) * height), side / 3)
    return square_at((left + right) / 2 * width, (top + bottom) / 2 * height, length, width, height)


def square_at(x: float, y: float, length: float, width: int, height: int) -> Box:
    """The square of that side nearest to being centred on x, y within the frame."""
    across, down = min(width, round(length)), min(height, round(length))
    left = min(max(0, round(x - across / 2)), width - across)
    top = min(max(0, round(y - down / 2)), height - down)
    return left, top, left + across, top + down


def ignored(
    box: Box, shape: Sequence[int], areas: Sequence[Area], width: int, height: int
) -> Pixels:
    """1 on the pixels of a crop of `box`, with this `shape`, that lie in any of `areas`."""
    across = np.linspace(box[0] / width, box[2] / width, shape[1], endpoint=False)
    down = np.linspace(box[1] / height, box[3] / height, shape[0], endpoint=False)
    hidden = np.zeros(shape[:2], np.uint8)
    for left, top, right, bottom in areas:
        hidden[
            slice(*down.searchsorted((top, bottom))), slice(*across.searchsorted((left, right)))
        ] = 1
    return hidden
