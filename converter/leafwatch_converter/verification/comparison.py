"""How closely a converted model's answers follow its source's, and the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafwatch.pipeline.masks import LESION
from leafwatch_converter.verification.samples import Sample

Answers = Sequence[NDArray[Any]]
"""For each sample, class probabilities or a 0/1/2 mask."""

_MOST_DRIFT = 5.0


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """All in percent."""

    of_masks: bool
    agreement: float
    """Views with the source's class, or pixels of the leaf with the source's marking."""
    drift: float = 0
    """The mean shift in probability, or the lesion area that the two do not share.

    Agreement alone would pass a file that has lost its confidence, or all its small lesions.
    """
    source_score: float | None = None
    score: float | None = None
    """Accuracy or lesion IoU, where there are labels or masks."""
    recalls: dict[str, tuple[int, float, float]] = field(default_factory=dict)
    """For each class: its views, the source's recall and the converted model's."""

    @property
    def score_name(self) -> str:
        return "lesion IoU" if self.of_masks else "accuracy"

    def faults(self, min_agreement: float, max_drop: float) -> list[str]:
        """The limits that it misses, in words."""
        drop = (self.source_score or 0) - (self.score or 0)
        drifted = "lesion area differs" if self.of_masks else "confidence shifts"
        checks = {
            f"agreement is {self.agreement:.1f}%": self.agreement >= min_agreement - 1e-6,
            f"{self.score_name} drops {drop:.1f} points": drop <= max_drop + 1e-6,
            f"{drifted} by {self.drift:.1f}%": self.drift <= max(_MOST_DRIFT, 100 - min_agreement),
        }
        return [fault for fault, passed in checks.items() if not passed]


def compare_classes(
    source: Answers, found: Answers, samples: Sequence[Sample], labels: Sequence[str]
) -> Comparison:
    expected, given = np.argmax(source, axis=1), np.argmax(found, axis=1)
    truth = np.array([-1 if sample.label is None else sample.label for sample in samples])

    def right(among: NDArray[np.bool_]) -> tuple[float, float]:
        return _percent((expected == truth)[among]), _percent((given == truth)[among])

    source_score, score = right(truth >= 0) if (truth >= 0).any() else (None, None)
    return Comparison(
        of_masks=False,
        agreement=_percent(expected == given),
        drift=_percent(np.abs(np.subtract(source, found)).max(axis=1)),
        source_score=source_score,
        score=score,
        recalls={
            labels[place]: (int((truth == place).sum()), *right(truth == place))
            for place in np.unique(truth[truth >= 0])
        },
    )


def compare_masks(source: Answers, found: Answers, samples: Sequence[Sample]) -> Comparison:
    expected, given = np.array(source), np.array(found)
    marked = (expected > 0) | (given > 0)
    lesions = expected == LESION, given == LESION
    drawn = {
        place: cv2.resize(sample.lesions, given.shape[:0:-1], interpolation=cv2.INTER_NEAREST) > 0
        for place, sample in enumerate(samples)
        if sample.lesions is not None
    }

    def overlap(found: NDArray[np.bool_]) -> float | None:
        ours, theirs = found[list(drawn)], np.array(list(drawn.values()))
        return _percent((ours & theirs)[ours | theirs]) if theirs.any() else None

    return Comparison(
        of_masks=True,
        agreement=_percent((expected == given)[marked]) if marked.any() else 100,
        drift=100 * int(np.not_equal(*lesions).sum()) / max(1, int(np.sum(lesions))),
        source_score=overlap(lesions[0]),
        score=overlap(lesions[1]),
    )


def _percent(values: NDArray[Any]) -> float:
    return 100 * float(values.mean())
