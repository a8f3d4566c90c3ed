"""First-order statistics of a region's levels, all taken from one histogram."""

import cv2
import numpy as np
from numpy.typing import NDArray

from leafwatch.arrays import Pixels

_LEVELS = np.arange(256.0)


def statistics(pixels: Pixels, channel: int, region: Pixels) -> dict[str, float]:
    """Of one channel where `region`, which must not be empty, is set."""
    counts = cv2.calcHist([pixels], [channel], region, [256], [0, 256]).ravel().astype(np.float64)
    shares = counts / counts.sum()
    mean = float(shares @ _LEVELS)
    variance, third, fourth = (float(shares @ (_LEVELS - mean) ** power) for power in (2, 3, 4))
    return {
        "area": float(counts[1:].sum() / region.size),
        "mean": mean,
        "deviation": variance**0.5,
        "entropy": entropy(shares),
        "rms": (variance + mean**2) ** 0.5,
        "variance": variance,
        "skewness": third / variance**1.5 if variance else 0.0,
        "kurtosis": fourth / variance**2 if variance else 0.0,
        # One black pixel would make it zero, so black counts as level 1.
        "harmonic mean": float(1 / (shares @ (1 / np.maximum(_LEVELS, 1)))),
    }


def entropy(shares: NDArray[np.float64]) -> float:
    """In bits, of shares that sum to 1."""
    present = shares[shares > 0]
    return float(present @ np.log2(1 / present))
