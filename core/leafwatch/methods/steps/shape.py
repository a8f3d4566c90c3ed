"""Six measures of the shape of a region's largest piece."""

import cv2
import numpy as np
from skimage.measure import regionprops

from leafwatch.arrays import Pixels

_MEASURES = {
    "area": "area",
    "perimeter": "perimeter",
    "major axis": "axis_major_length",
    "minor axis": "axis_minor_length",
    "orientation": "orientation",
    "extent": "extent",
}


def shape_of(region: Pixels) -> dict[str, float]:
    """In pixels and radians; extent is the share of its bounding box that the piece fills."""
    _, pieces, sizes, _ = cv2.connectedComponentsWithStats(region)
    largest = 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()
    (piece,) = regionprops((pieces == largest).view(np.uint8))
    return {f"shape {ours}": float(piece[its]) for ours, its in _MEASURES.items()}
