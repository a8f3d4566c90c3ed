"""What a model said of each labelled photo."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.batch import run_all
from leafwatch.bundle import Bundle
from leafwatch.diagnosis import Diagnosis, Status
from leafwatch.errors import PhotoError
from leafwatch.pipeline.examination import Examination
from leafwatch.pipeline.masks import LEAF, LESION
from leafwatch.pipeline.model import Model
from leafwatch_converter.folders import LabelledPhoto, read_mask


@dataclass(frozen=True)
class Overlap:
    """Lesion pixels of one photo."""

    both: int
    either: int
    severity_error: float | None
    """In points; None where the drawn mask has no leaf to take a share of."""


@dataclass(frozen=True)
class Outcome:
    photo: LabelledPhoto
    diagnosis: Diagnosis
    probabilities: Floats | None = None
    """Of the region that gave the photo its label."""
    overlap: Overlap | None = None


def judge_all(
    photos: Sequence[LabelledPhoto], bundle: Bundle, *, leaves_across: float | None = None
) -> list[Outcome]:
    def judge(model: Model, photo: LabelledPhoto) -> Outcome:
        try:
            examination = model.examine(photo.path, leaves_across=leaves_across)
        except PhotoError as error:
            return Outcome(photo, Diagnosis(status=Status.ERROR, reason=str(error)))
        diagnosis = examination.diagnosis
        speaking = (
            reading.probabilities
            for region, reading in zip(diagnosis.regions, examination.readings, strict=True)
            if reading and region.label == diagnosis.label
        )
        return Outcome(
            photo, diagnosis, max(speaking, key=np.max, default=None), _overlap(photo, examination)
        )

    return list(run_all(bundle, judge, photos, progress="evaluating"))


def _overlap(photo: LabelledPhoto, examination: Examination) -> Overlap | None:
    if photo.mask is None:
        return None
    drawn = read_mask(photo.mask, (examination.photo.width, examination.photo.height))
    wanted, found = drawn == LESION, examination.mask() == LESION
    error = None
    if (drawn == LEAF).any():
        severity = 100 * np.count_nonzero(wanted) / np.count_nonzero(drawn)
        error = float(abs((examination.diagnosis.severity_percent or 0) - severity))
    return Overlap(
        int(np.count_nonzero(wanted & found)), int(np.count_nonzero(wanted | found)), error
    )
