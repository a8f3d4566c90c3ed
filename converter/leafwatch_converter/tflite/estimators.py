"""A fitted scikit-learn classifier or pipeline as a float32 TFLite file."""

from itertools import combinations
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, NDArray
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC

from leafwatch.errors import LeafwatchError
from leafwatch_converter.tflite.draft import Draft
from leafwatch_converter.tflite.matrix import TINY, Matrix

_MARGIN_LOG_ODDS = 4.0
"""A support vector machine gives no probabilities: a point on its margin is taken as 98% sure."""


def estimator_to_tflite(estimator: Any) -> bytes:
    """From one feature vector to a probability for each of `estimator.classes_`.

    The likeliest class is the one that `estimator.predict` gives.
    """
    *transformers, classifier = steps = _steps(estimator)
    if not hasattr(classifier, "classes_"):
        raise LeafwatchError(f"{type(classifier).__name__} is not a fitted classifier")
    draft = Draft()
    row = Matrix(draft, draft.tensor((1, steps[0].n_features_in_)))
    draft.inputs.append(row.tensor)
    for transformer in transformers:
        row = _transform(transformer, row)
    draft.outputs.append(probabilities(classifier, row).tensor)
    return draft.finish()


def _steps(estimator: Any) -> list[Any]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [] if estimator in (None, "passthrough") else [estimator]
    return [step for _, inner in estimator.steps for step in _steps(inner)]


def _transform(step: Any, row: Matrix) -> Matrix:
    identity = np.eye(row.shape[1])
    match step:
        case preprocessing.StandardScaler():
            row = row.pair("SUB", step.mean_) if step.with_mean else row
            return row.pair("DIV", step.scale_) if step.with_std else row
        case preprocessing.RobustScaler():
            row = row.pair("SUB", step.center_) if step.with_centering else row
            return row.pair("DIV", step.scale_) if step.with_scaling else row
        case preprocessing.MinMaxScaler():
            row = row.pair("MUL", step.scale_).pair("ADD", step.min_)
            low, high = step.feature_range
            return row.pair("MAXIMUM", low).pair("MINIMUM", high) if step.clip else row
        case preprocessing.MaxAbsScaler():
            return row.pair("DIV", step.scale_)
        case preprocessing.Normalizer(norm="l2"):
            return row.unit()
        case PCA():
            return row.pair("SUB", step.mean_).linear(step.transform(identity + step.mean_).T)
        case LinearDiscriminantAnalysis():
            centre = step.priors_ @ step.means_
            origin = step.transform(centre[None])
            return row.pair("SUB", centre).linear(
                (step.transform(identity + centre) - origin).T, origin[0]
            )
        case SelectorMixin():
            return row.linear(identity[step.get_support()])
    raise LeafwatchError(
        f"the scikit-learn step {step!r} is not supported: "
        "use scalers, feature selection, PCA or LDA before the classifier"
    )


def probabilities(step: Any, row: Matrix) -> Matrix:
    """Append a fitted classifier, the last step of a pipeline."""
    match step:
        case LogisticRegression():
            return _softmax(row, step.coef_, step.intercept_)
        case LinearDiscriminantAnalysis():
            centre = step.priors_ @ step.means_  # its weights can be huge, and cancel
            return _softmax(
                row.pair("SUB", centre), step.coef_, step.intercept_ + step.coef_ @ centre
            )
        case LinearSVC() | RidgeClassifier():
            sharpness = _MARGIN_LOG_ODDS / min(2, len(step.classes_) - 1)
            return _softmax(row, np.atleast_2d(step.coef_) * sharpness, step.intercept_ * sharpness)
        case KNeighborsClassifier(weights="uniform" | "distance"):
            return _neighbours(step, row)
        case SVC(kernel="linear" | "poly" | "rbf"):
            return _votes(step, _margins(step, row))
    raise LeafwatchError(
        f"the scikit-learn classifier {step!r} is not supported: use logistic regression, LDA, "
        "k-NN, or SVC with a linear, polynomial or RBF kernel"
    )


def _softmax(row: Matrix, weights: NDArray[Any], bias: ArrayLike) -> Matrix:
    if len(weights) == 1:  # two classes share one score
        weights, bias = np.vstack([0 * weights, weights]), np.append(0, bias)
    return row.linear(weights, bias).apply("SOFTMAX", options=schema.SoftmaxOptionsT(beta=1.0))


def _neighbours(step: Any, row: Matrix) -> Matrix:
    points = step._fit_X
    match step.effective_metric_:
        case "euclidean" | "l2":
            distances = row.squared_distances(points).apply("SQRT")
        case "manhattan" | "cityblock" | "l1":
            distances = row.pair("SUB", points).apply("ABS").reduce("SUM")
        case "minkowski" if step.effective_metric_params_.get("w") is None:
            power = step.effective_metric_params_["p"]
            gaps = row.pair("SUB", points).apply("ABS")
            distances = gaps.pair("POW", power).reduce("SUM").pair("POW", 1 / power)
        case "cosine":
            distances = row.unit().squared_distances(preprocessing.normalize(points))
        case metric:
            raise LeafwatchError(
                f"k-NN with the metric {metric!r} is not supported: "
                "use euclidean, manhattan, minkowski or cosine"
            )
    count = step.n_neighbors
    nearness, votes = distances.apply("NEG").largest(count, np.eye(len(step.classes_))[step._y])
    if step.weights == "distance":
        votes = votes.pair("DIV", nearness.apply("NEG").pair("MAXIMUM", TINY).reshaped((count, 1)))
    return votes.reduce("SUM", axis=0).shares()


def _margins(svc: Any, row: Matrix) -> Matrix:
    """One for each pair of classes, positive where the first of the pair wins."""
    vectors, count = svc.support_vectors_, len(svc.classes_)
    owners = np.repeat(np.arange(count), svc.n_support_)
    weights = np.array(
        [
            svc.dual_coef_[second - 1] * (owners == first)
            + svc.dual_coef_[first] * (owners == second)
            for first, second in combinations(range(count), 2)
        ]
    )
    sign = -1 if count == 2 else 1  # scikit-learn turns libsvm's sign round for two classes
    if svc.kernel == "linear":
        return row.linear(sign * weights @ vectors, sign * svc.intercept_)
    if svc.kernel == "poly":
        kernel = row.linear(svc._gamma * vectors, svc.coef0).pair("POW", svc.degree)
    else:
        kernel = row.squared_distances(vectors).pair("MUL", -svc._gamma).apply("EXP")
    return kernel.linear(sign * weights, sign * svc.intercept_)


def _votes(svc: Any, margins: Matrix) -> Matrix:
    classes = np.eye(len(svc.classes_))
    first, second = (classes[:, side] for side in np.triu_indices(len(classes), 1))
    wins = margins.pair("GREATER", 0, "bool").apply("CAST")
    votes = wins.linear(first - second, second.sum(axis=1))
    if svc.break_ties:
        lead = margins.linear(first - second)
        votes = votes.pair("ADD", lead.pair("DIV", lead.apply("ABS").pair("ADD", 1).pair("MUL", 3)))
    # Price's coupling: a class's probability is 1 / (1 + the odds of each rival against it).
    log_odds = margins.pair("MUL", _MARGIN_LOG_ODDS).pair("MINIMUM", 30).pair("MAXIMUM", -30)
    against = log_odds.apply("NEG").apply("EXP").linear(first, 1)
    coupled = against.pair("ADD", log_odds.apply("EXP").linear(second)).pair("POW", -1)
    # Where coupling and the vote differ, the vote's winner is put just ahead: a close call.
    winner = votes.largest(1, 1.01 * classes)[1]
    return coupled.pair("MAXIMUM", winner.pair("MUL", coupled.reduce("REDUCE_MAX"))).shares()
