"""Remove white noise by shrinking a stationary wavelet transform's details."""

import numpy as np
import pywt

from leafwatch.arrays import Pixels

_WAVELET = "haar"
_THRESHOLDS = (5.533, 5.587)
"""The paper's, in grey levels: the coarser level's, then the finer's."""


def denoise(grey: Pixels) -> Pixels:
    """Each side must be a multiple of four."""
    smooth, *levels = pywt.swt2(
        grey.astype(np.float32), _WAVELET, len(_THRESHOLDS), trim_approx=True
    )
    # Soft thresholding. PyWavelets' own divides by each magnitude, and flat areas have zeros.
    shrunk = [
        tuple(detail - np.clip(detail, -threshold, threshold) for detail in details)
        for details, threshold in zip(levels, _THRESHOLDS, strict=True)
    ]
    return np.asarray(np.clip(pywt.iswt2([smooth, *shrunk], _WAVELET) + 0.5, 0, 255), np.uint8)
