"""Reasons why a picture cannot be judged. Each check returns one, or None."""

from enum import StrEnum

import cv2
import numpy as np

from leafwatch.arrays import Pixels

_DARKEST_HIGHLIGHT = 42
_LEAST_COLOUR = 5
_MOST_GLARE = 0.45


class Fault(StrEnum):
    """How the reasons begin on which a node or its installer acts."""

    DARK = "too dark"
    BLURRED = "blurred"
    FAR = "too far"

    def reason(self, detail: str) -> str:
        return f"{self}: {detail}"

    def is_named_in(self, reason: str | None) -> bool:
        return reason is not None and reason.startswith(self.reason(""))


def light_problem(fitted: Pixels) -> str | None:
    """Darkness or lack of colour. The brightest spots decide, as a leaf may lie on black."""
    sample = cv2.resize(fitted, (64, 64), interpolation=cv2.INTER_AREA)
    red, green, blue = cv2.split(sample)
    brightest = cv2.max(cv2.max(red, green), blue)
    colour = cv2.subtract(brightest, cv2.min(cv2.min(red, green), blue))
    if np.count_nonzero(brightest > _DARKEST_HIGHLIGHT) < 6:
        return Fault.DARK.reason("take the photo in daylight")
    if np.count_nonzero(brightest > 250) > 0.97 * brightest.size:
        return "overexposed: shade the lens or lower the exposure"
    if np.count_nonzero(colour > _LEAST_COLOUR) < 6:
        return "no colour: lesions cannot be told from shadows in a grey picture"
    return None


def glare_problem(fitted: Pixels, leaf: Pixels) -> str | None:
    """`leaf` is a 0/1 mask over the picture, of any size."""
    burnt = cv2.inRange(cv2.resize(fitted, leaf.shape[::-1]), (235, 245, 225), (255, 255, 255))
    if cv2.mean(burnt, leaf)[0] > 255 * _MOST_GLARE:
        return "glare hides the surface: shade it or change the angle"
    return None
