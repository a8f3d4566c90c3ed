"""A diagnosis together with the pictures behind it: masks, overlays and crops."""

from dataclasses import dataclass

import cv2
import numpy as np

from leafwatch.arrays import Pixels
from leafwatch.diagnosis import Diagnosis, Status
from leafwatch.photos import Photo, shrink
from leafwatch.pipeline.masks import LEAF, LESION
from leafwatch.pipeline.network import Reading

# Told apart with red-green colour blindness too, and from foliage.
_LEAF_COLOUR = (0, 229, 255)
_LESION_COLOUR = (255, 0, 200)
_BOX_COLOURS = {Status.DISEASED: _LESION_COLOUR, Status.UNSURE: (255, 214, 0)}


@dataclass(frozen=True)
class Examination:
    photo: Photo
    diagnosis: Diagnosis
    readings: tuple[Reading | None, ...]
    """One per region of the diagnosis; None where the region was not judged."""

    def mask(self, size: tuple[int, int] | None = None) -> Pixels:
        """0 background, 1 leaf, 2 lesion, at `size` (width, height) or the upright photo's."""
        width, height = size or (self.photo.width, self.photo.height)
        whole = np.zeros((height, width), np.uint8)
        for region, reading in zip(self.diagnosis.regions, self.readings, strict=True):
            left, top, right, bottom = self._scaled(region.box, width, height)
            if reading and right > left and bottom > top:
                part = whole[top:bottom, left:right]
                np.maximum(part, reading.masks.at_size(right - left, bottom - top), out=part)
        return whole

    def overlay(self, longest: int = 1600) -> Pixels:
        """The photo with leaves outlined, lesions tinted, and suspect tiles boxed."""
        pixels = self.photo.thumbnail(longest)
        height, width = pixels.shape[:2]
        painted = paint(pixels, self.mask((width, height)))
        if len(self.diagnosis.regions) > 1:
            for region in self.diagnosis.regions:
                if colour := _BOX_COLOURS.get(region.status):
                    left, top, right, bottom = self._scaled(region.box, width, height)
                    thickness = 3 if region.status is Status.DISEASED else 1
                    cv2.rectangle(painted, (left, top), (right - 1, bottom - 1), colour, thickness)
        return painted

    def crop(self, index: int, longest: int = 384) -> tuple[Pixels, Pixels]:
        """A region's unpainted pixels and its mask, fit to train on."""
        pixels = shrink(self.photo.crop(self.diagnosis.regions[index].box, longest), longest)
        height, width = pixels.shape[:2]
        reading = self.readings[index]
        return pixels, reading.masks.at_size(width, height) if reading else np.zeros(
            (height, width), np.uint8
        )

    def _scaled(self, box: tuple[int, ...], width: int, height: int) -> list[int]:
        scales = (width / self.photo.width, height / self.photo.height) * 2
        return [round(edge * scale) for edge, scale in zip(box, scales, strict=True)]


def paint(pixels: Pixels, mask: Pixels) -> Pixels:
    """A copy of the picture with its 0/1/2 mask drawn on."""
    painted = pixels.copy()
    lesions = mask == LESION
    painted[lesions] = painted[lesions] * 0.7 + np.array(_LESION_COLOUR) * 0.3
    thickness = 1 + max(mask.shape) // 900
    for inside, colour in ((mask >= LEAF, _LEAF_COLOUR), (lesions, _LESION_COLOUR)):
        outlines, _ = cv2.findContours(
            inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.drawContours(painted, outlines, -1, colour, thickness, cv2.LINE_AA)
    return painted
