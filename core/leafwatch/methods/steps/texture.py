"""A region's texture: grey-level co-occurrence and local binary patterns."""

import cv2
import numpy as np
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern

from leafwatch.arrays import Pixels

_GREY_LEVELS = 8
_PATTERNS = 59


def co_occurrence(grey: Pixels, region: Pixels) -> dict[str, float]:
    """Of neighbours across and down that both lie in the region, at eight grey levels."""
    # Level 0 stands for "outside", and its row and column are dropped.
    levels = (grey // (256 // _GREY_LEVELS) + 1) * region
    pairs = graycomatrix(levels, [1], [0, np.pi / 2], _GREY_LEVELS + 1, symmetric=True)
    inside = pairs[1:, 1:].sum(axis=3, keepdims=True)
    # What MATLAB and the paper call energy, scikit-image calls ASM.
    names = {"contrast": "contrast", "correlation": "correlation", "energy": "ASM"}
    return {f"GLCM {ours}": float(graycoprops(inside, its)[0, 0]) for ours, its in names.items()}


def binary_patterns(grey: Pixels, region: Pixels) -> dict[str, float]:
    """The region's shares of the 58 uniform patterns of eight neighbours, and of all others."""
    left, top, width, height = cv2.boundingRect(region)
    box = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    patterns = local_binary_pattern(grey[box], 8, 1, "nri_uniform")[region[box] > 0]
    shares = np.bincount(patterns.astype(np.intp), minlength=_PATTERNS) / len(patterns)
    return {f"LBP {pattern}": share for pattern, share in enumerate(shares.tolist())}
