"""A region's leaf and lesion masks, kept as small logit maps until a size is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from leafwatch.arrays import Floats, Pixels

BACKGROUND, LEAF, LESION = 0, 1, 2
_SURE = 4.0
_LEAF_MARGIN = 2.0
"""A lesion counts where the leaf's logit is above minus this: dead edges look less like leaf."""


@dataclass(frozen=True)
class Masks:
    """Two maps of one size over the region, positive where there is leaf, and lesion."""

    leaf: Floats
    lesion: Floats

    def at_size(self, width: int, height: int) -> Pixels:
        """BACKGROUND, LEAF or LESION for each pixel."""

        def positive(logits: Floats) -> Pixels:
            levels = np.clip(logits * np.float32(12) + 128, 0, 255).astype(np.uint8)
            return (cv2.resize(levels, (width, height)) > 127).view(np.uint8)

        mask = positive(self.leaf)
        if self.lesion_share:
            np.maximum(mask, positive(self._lesion_on_leaf) * np.uint8(LESION), out=mask)
        return mask

    def refined(self, halves: Sequence["Masks"], axis: int) -> "Masks":
        """Averaged with closer looks at the region's two halves, which meet along `axis`."""

        def mean(coarse: Floats, parts: list[Floats]) -> Floats:
            fine = np.concatenate(parts, axis)
            return np.asarray((fine + cv2.resize(coarse, fine.shape[::-1])) / 2, np.float32)

        return Masks(
            mean(self.leaf, [half.leaf for half in halves]),
            mean(self.lesion, [half.lesion for half in halves]),
        )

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
