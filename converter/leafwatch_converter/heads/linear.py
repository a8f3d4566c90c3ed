"""Fit a linear head on features, and calibrate its confidence."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from leafwatch.arrays import Floats

Indices = NDArray[np.int64]


def fit_linear(
    features: Floats,
    classes: Indices,
    count: int,
    *,
    penalty: float,
    start: Floats | None = None,
    weights: Floats | None = None,
) -> Floats:
    """Class-balanced logistic regression as one matrix: a row a class, the bias last.

    The penalty pulls towards `start`, which scikit-learn cannot do. That is what lets a few
    corrections move a head that was fitted on thousands of photos without undoing it.
    """
    mean, spread = features.mean(axis=0), features.std(axis=0)
    # A feature that hardly moves in training must not be amplified when it moves in the field.
    spread = spread + 0.5 * np.median(spread) + 1e-6
    scaled = np.column_stack([(features - mean) / spread, np.full(len(features), 5, np.float32)])
    weights = np.ones(len(classes), np.float32) if weights is None else weights
    share = (weights / np.bincount(classes, weights)[classes] / len(set(classes.tolist()))).astype(
        np.float32
    )
    wanted = np.eye(count, dtype=np.float32)[classes]
    start = np.zeros((count, scaled.shape[1]), np.float32) if start is None else start
    offset = logits_of(start, features)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = log_softmax(offset + scaled @ flat.reshape(count, -1).T.astype(np.float32), axis=1)
        slope = ((np.exp(logs) - wanted) * share[:, None]).T @ scaled
        value = -float(share @ (logs * wanted).sum(axis=1)) + penalty / 2 * float(flat @ flat)
        return value, slope.ravel() + penalty * flat

    best = minimize(
        loss,
        np.zeros(start.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 200, "ftol": 1e-6},
    )
    change = best.x.reshape(count, -1)
    per_feature = change[:, :-1] / spread
    return np.asarray(
        start + np.column_stack([per_feature, 5 * change[:, -1] - per_feature @ mean]), np.float32
    )


def logits_of(matrix: Floats, features: Floats) -> Floats:
    return np.asarray(features @ matrix[:, :-1].T + matrix[:, -1], np.float32)


def fit_temperature(logits: Floats, classes: Indices) -> tuple[float, float]:
    """What to divide held-out logits by so that confidence matches accuracy, and the loss then."""
    count, kinds = logits.shape
    # As in Platt scaling, a few faultless answers are no proof of certainty.
    doubt = 1 / (count + 2)
    wanted = np.eye(kinds)[classes] * (1 - doubt) + doubt / kinds

    def loss(temperature: float) -> float:
        return float(-(wanted * log_softmax(logits / temperature, axis=1)).sum(axis=1).mean())

    best = minimize_scalar(loss, bounds=(0.2, 10), method="bounded")
    return float(best.x), float(best.fun)
