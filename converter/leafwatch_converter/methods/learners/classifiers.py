"""The classifiers that the papers name, which are presets of MATLAB's Classification Learner."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from leafwatch_converter.methods.learners.selection import Learner
from leafwatch_converter.methods.learners.table import Layers, Table, gather
from leafwatch_converter.tflite.estimators import probabilities
from leafwatch_converter.tflite.matrix import Matrix

_SUBSPACES = 30
_LEAST_PROBABILITY = 1e-4
"""Neighbours often give a class no vote at all, whose logarithm could not be calibrated."""

Preset = Callable[[int, int], Any]
"""An estimator for so many rows of so many features."""


def _svm(kernel: str, degree: int = 3, width: float = 1) -> Preset:
    """The kernel's scale is `width` times the root of the number of features."""
    return lambda _, features: SVC(
        kernel=kernel,
        degree=degree,
        gamma=1 / (width**2 * features),
        coef0=1,
        class_weight="balanced",
    )


def _knn(count: int, **settings: str | int) -> Preset:
    return lambda rows, _: KNeighborsClassifier(min(count, rows), algorithm="brute", **settings)


def _discriminant(rows: int, features: int) -> Any:
    # Without shrinkage it is undefined when there are fewer rows than features.
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.05)


def _subspace(member: Preset) -> Preset:
    return lambda rows, features: BaggingClassifier(
        member(rows, features), _SUBSPACES, max_features=0.5, bootstrap=False, random_state=0
    )


PRESETS: dict[str, Preset] = {
    "linear-discriminant": _discriminant,
    "linear-svm": _svm("linear"),
    "quadratic-svm": _svm("poly", degree=2),
    "cubic-svm": _svm("poly", degree=3),
    "fine-gaussian-svm": _svm("rbf", width=1 / 4),
    "medium-gaussian-svm": _svm("rbf"),
    "coarse-gaussian-svm": _svm("rbf", width=4),
    "fine-knn": _knn(1),
    "medium-knn": _knn(10),
    "coarse-knn": _knn(100),
    "cosine-knn": _knn(10, metric="cosine"),
    "cubic-knn": _knn(10, p=3),
    "weighted-knn": _knn(10, weights="distance"),
    "subspace-discriminant": _subspace(_discriminant),
    "subspace-knn": _subspace(_knn(1)),
}


def classifier(name: str) -> Learner:
    """A preset whose scores are the logarithms of its probabilities."""

    def learn(table: Table) -> Layers:
        fitted = PRESETS[name](*table.features.shape).fit(table.features, table.classes)
        return lambda row: _shares(fitted, row).pair("ADD", _LEAST_PROBABILITY).apply("LOG")

    return learn


def _shares(fitted: Any, row: Matrix) -> Matrix:
    if not isinstance(fitted, BaggingClassifier):
        return probabilities(fitted, row)
    members = zip(fitted.estimators_, fitted.estimators_features_, strict=True)
    votes = [probabilities(member, gather(row, columns)) for member, columns in members]
    return reduce(lambda total, vote: total.pair("ADD", vote), votes).shares()
