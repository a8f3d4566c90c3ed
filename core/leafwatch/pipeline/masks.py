"""A region's leaf and lesion masks, kept as small logit maps until a size is asked for."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from cv2.typing import MatLike

from leafwatch.arrays import Floats, Pixels
from leafwatch.photos import shrink

BACKGROUND, LEAF, LESION = 0, 1, 2
_FINEST = 512
_SURE = 4.0
_WINDOW = 5
_FLAT = 2.0
_LEAF_MARGIN = 2.0
"""A lesion counts where the leaf's logit is above minus this: dead edges look less like leaf."""


@dataclass(frozen=True)
class Masks:
    """Two maps of one size over the region, positive where there is leaf, and lesion."""

    leaf: Floats
    lesion: Floats
    picture: Pixels | None = None
    """The region's pixels, where lesions' edges are to follow its colours."""

    def at_size(self, width: int, height: int) -> Pixels:
        """BACKGROUND, LEAF or LESION for each pixel."""

        def positive(logits: Floats) -> Pixels:
            levels = np.clip(logits * np.float32(12) + 128, 0, 255).astype(np.uint8)
            return (cv2.resize(levels, (width, height)) > 127).view(np.uint8)

        mask = positive(self.leaf)
        if self.lesion_share:
            lesion = self._lesion_on_leaf
            if self.picture is not None:
                lesion = _along_colours(
                    lesion, shrink(self.picture, min(_FINEST, max(width, height)))
                )
            np.maximum(mask, positive(lesion) * np.uint8(LESION), out=mask)
        return mask

    def slimmed(self) -> "Masks":
        """With only a coarse leaf where there is no lesion: a canopy has hundreds of tiles."""
        if self.lesion_share:
            return self
        leaf = np.asarray(cv2.resize(self.leaf, (48, 48)), np.float32)
        return Masks(leaf, np.broadcast_to(np.float32(-_SURE), leaf.shape))

    @cached_property
    def _lesion_on_leaf(self) -> Floats:
        return np.asarray(np.minimum(self.lesion, self.leaf + _LEAF_MARGIN), np.float32)

    @cached_property
    def covered(self) -> Pixels:
        """1 on the leaf, its lesions included, at the maps' own size."""
        return ((self.leaf > 0) | (self._lesion_on_leaf > 0)).view(np.uint8)

    @cached_property
    def leaf_share(self) -> float:
        return int(np.count_nonzero(self.covered)) / self.covered.size

    @cached_property
    def lesion_share(self) -> float:
        """Of the whole region, not of the leaf."""
        return int(np.count_nonzero(self._lesion_on_leaf > 0)) / self.covered.size

    @property
    def severity_percent(self) -> float:
        return 100 * self.lesion_share / self.leaf_share if self.leaf_share else 0.0

    def leaf_bounds(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the leaf, as shares of the region."""
        left, top, width, height = cv2.boundingRect(self.covered)
        down, across = self.covered.shape
        return left / across, top / down, (left + width) / across, (top + height) / down

    def outline(self) -> str:
        """The leaf's shape as 8 x 8 bits in hexadecimal."""
        coarse = cv2.resize(self.covered * np.uint8(255), (8, 8), interpolation=cv2.INTER_AREA)
        return np.packbits(coarse > 127).tobytes().hex()


def _along_colours(logits: Floats, picture: Pixels) -> Floats:
    """A guided filter: near each pixel, fit the logits as a line in red minus green."""
    redness = cv2.subtract(picture[..., 0], picture[..., 1], dtype=cv2.CV_32F)
    coarse = cv2.resize(redness, logits.shape[::-1])
    clipped = np.clip(logits, -_SURE, _SURE)

    def local(values: MatLike) -> Floats:
        return np.asarray(cv2.blur(values, (_WINDOW, _WINDOW)), np.float32)

    def enlarged(values: MatLike) -> Floats:
        return np.asarray(cv2.resize(local(values), redness.shape[::-1]), np.float32)

    mean_redness, mean_logit = local(coarse), local(clipped)
    spread = local(coarse * coarse) - mean_redness**2
    slope = (local(coarse * clipped) - mean_redness * mean_logit) / (spread + _FLAT)
    return np.asarray(
        enlarged(slope) * redness + enlarged(mean_logit - slope * mean_redness), np.float32
    )
