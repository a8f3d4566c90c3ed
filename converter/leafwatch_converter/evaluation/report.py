"""Sum outcomes up: accuracy, doubt, calibration and lesion overlap."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.metrics import roc_curve

from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import Manifest
from leafwatch.diagnosis import Status
from leafwatch_converter.evaluation.intervals import Estimate, Rows, balanced, proportion, resampled
from leafwatch_converter.evaluation.outcomes import Outcome, Overlap
from leafwatch_converter.folders import fold

_CURVE_POINTS = 40
Point = tuple[float, float]


class ClassScores(Struct, frozen=True):
    photos: int
    precision: Estimate | None
    recall: Estimate | None
    specificity: Estimate | None
    f1: Estimate | None
    roc_auc: Estimate | None
    roc: list[Point]
    """False against true positive rate, this class against the rest."""


class Report(Struct, frozen=True, kw_only=True):
    """Class figures go by the likeliest label, `unsure` included; no label counts as wrong."""

    model: str
    model_id: str
    photos: int
    statuses: dict[str, int]
    errors: dict[str, str]
    unknown_classes: list[str]
    """Folders that the model has no class for; they count only as not healthy."""
    answered: Estimate | None
    accuracy: Estimate | None
    balanced_accuracy: Estimate | None
    healthy_or_not: Estimate | None
    """Balanced, among the photos answered."""
    healthy_answered: Estimate | None
    diseased_called_healthy: Estimate | None
    classes: dict[str, ClassScores]
    confusion: dict[str, dict[str, int]]
    """True class, then the label given, or "none"."""
    calibration_error: Estimate | None
    calibration: list[Point]
    """Mean confidence against accuracy, in ten bins."""
    accuracy_by_share_answered: list[Point]
    lesion_iou: Estimate | None
    lesion_dice: Estimate | None
    severity_error_points: Estimate | None

    def figures(self, where: str = "") -> dict[str, str]:
        """The headline figures in words, each named with `where` it was measured."""
        shares = {
            "balanced accuracy": self.balanced_accuracy,
            "answered": self.answered,
            "healthy-or-not, balanced, among answered": self.healthy_or_not,
            "diseased called healthy": self.diseased_called_healthy,
        }
        decimals = {
            "calibration error": self.calibration_error,
            "lesion IoU": self.lesion_iou,
            "lesion Dice": self.lesion_dice,
            "severity error in points": self.severity_error_points,
        }
        prefix = f"{where} ({self.photos}): " if where else ""
        return {
            **{prefix + name: figure.percent() for name, figure in shares.items() if figure},
            **{prefix + name: figure.decimal() for name, figure in decimals.items() if figure},
        }


def true_class(folder: str, manifest: Manifest) -> str | None:
    """The model's class for a folder. To a healthy-or-diseased model, every disease is one."""
    known = {fold(label): label for label in manifest.labels}
    return {"healthy": manifest.healthy, **known}.get(fold(folder), known.get("diseased"))


def summarise(everything: Sequence[Outcome], bundle: Bundle) -> Report:
    manifest = bundle.manifest
    outcomes = [o for o in everything if o.diagnosis.status is not Status.ERROR]
    labelled = [(o, true_class(o.photo.label, manifest)) for o in outcomes if o.photo.label]
    is_healthy = np.array([truth == manifest.healthy for _, truth in labelled], bool)
    answered = np.array([o.diagnosis.status.is_verdict for o, _ in labelled], bool)
    said_healthy = np.array([o.diagnosis.status is Status.HEALTHY for o, _ in labelled], bool)

    classed = [o for o, truth in labelled if truth]
    truths = np.array([truth for _, truth in labelled if truth], str)
    given = np.array([o.diagnosis.label or "" for o in classed], str)
    right = truths == given
    nothing = np.zeros(len(manifest.labels))
    scores = np.array(
        [nothing if o.probabilities is None else o.probabilities for o in classed], np.float64
    )
    confidences = np.array([o.diagnosis.confidence or 0 for o in classed])
    sure, sure_right = confidences[given != ""], right[given != ""]
    overlaps = [o.overlap for o in outcomes if o.overlap]
    errors = np.array([o.severity_error for o in overlaps if o.severity_error is not None])
    present = [label for label in manifest.labels if label in truths]
    # Where the model knows only the healthy folder, its recall would pass for the whole accuracy.
    is_fair = len(present) > 1 or len(classed) == len(labelled)
    return Report(
        model=manifest.name,
        model_id=bundle.id,
        photos=len(outcomes),
        statuses=dict(Counter(o.diagnosis.status.value for o in everything)),
        errors={
            str(o.photo.path): o.diagnosis.reason or ""
            for o in everything
            if o.diagnosis.status is Status.ERROR
        },
        unknown_classes=sorted({str(o.photo.label) for o, truth in labelled if not truth}),
        answered=proportion([o.diagnosis.status.is_verdict for o in outcomes]),
        accuracy=proportion(right),
        balanced_accuracy=balanced([right[truths == label] for label in present if is_fair]),
        healthy_or_not=balanced(
            [said_healthy[answered & is_healthy], ~said_healthy[answered & ~is_healthy]]
        ),
        healthy_answered=proportion(answered[is_healthy]),
        diseased_called_healthy=proportion(said_healthy[~is_healthy]),
        classes={
            label: _class_scores(
                truths == label, given == label, scores[:, manifest.labels.index(label)]
            )
            for label in present
        },
        confusion={
            label: dict(Counter(name or "none" for name in given[truths == label].tolist()))
            for label in present
        },
        calibration_error=resampled(
            lambda rows: _calibration_error(sure[rows], sure_right[rows]), len(sure)
        ),
        calibration=[
            (
                round(float(sure[_bins(sure) == b].mean()), 3),
                round(float(sure_right[_bins(sure) == b].mean()), 3),
            )
            for b in np.unique(_bins(sure))
        ],
        accuracy_by_share_answered=_accuracy_by_share(
            right[np.argsort(-confidences, kind="stable")]
        ),
        lesion_iou=_pooled(overlaps, dice=False),
        lesion_dice=_pooled(overlaps, dice=True),
        severity_error_points=resampled(lambda rows: float(errors[rows].mean()), len(errors)),
    )


def _class_scores(
    truth: NDArray[np.bool_], given: NDArray[np.bool_], scores: NDArray[np.float64]
) -> ClassScores:
    def f1(rows: Rows) -> float:
        return float(2 * (truth & given)[rows].sum() / (truth[rows].sum() + given[rows].sum()))

    def area(rows: Rows) -> float:
        count = truth[rows].sum()
        wins = rankdata(scores[rows])[truth[rows]].sum() - count * (count + 1) / 2
        return float(wins / (count * (len(rows) - count)))

    return ClassScores(
        photos=int(truth.sum()),
        precision=proportion(truth[given]),
        recall=proportion(given[truth]),
        specificity=proportion(~given[~truth]),
        f1=resampled(f1, len(truth)),
        roc_auc=resampled(area, len(truth)),
        roc=[] if truth.all() else _thinned(*roc_curve(truth, scores)[:2]),
    )


def _bins(confidences: NDArray[np.float64]) -> Rows:
    return np.minimum(confidences * 10, 9).astype(np.int64)


def _calibration_error(confidences: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    return float(np.abs(np.bincount(_bins(confidences), confidences - right)).sum() / len(right))


def _accuracy_by_share(right_surest_first: NDArray[np.bool_]) -> list[Point]:
    counts = np.arange(1, len(right_surest_first) + 1)
    return _thinned(counts / max(1, len(counts)), right_surest_first.cumsum() / counts)


def _thinned(x: NDArray[np.float64], y: NDArray[np.float64]) -> list[Point]:
    kept = np.linspace(0, len(x) - 1, min(len(x), _CURVE_POINTS)).round().astype(int)
    return [(round(float(x[index]), 3), round(float(y[index]), 3)) for index in kept]


def _pooled(overlaps: Sequence[Overlap], *, dice: bool) -> Estimate | None:
    both, either = (np.array([getattr(o, name) for o in overlaps]) for name in ("both", "either"))
    above, below = (2 * both, both + either) if dice else (both, either)
    return resampled(lambda rows: float(above[rows].sum() / below[rows].sum()), len(overlaps))
