"""Fit a linear head on features, and calibrate its confidence."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from leafwatch.arrays import Floats

Indices = NDArray[np.int64]


def fit_linear(features: Floats, classes: Indices, *, strength: float = 0.01) -> Floats:
    """Class-balanced logistic regression as one matrix: a row a class, the bias last."""
    mean, spread = features.mean(axis=0), features.std(axis=0)
    # A feature that hardly moves in training must not be amplified when it moves in the field.
    spread = spread + 0.5 * np.median(spread) + 1e-6
    model = LogisticRegression(C=strength, class_weight="balanced", max_iter=150, tol=1e-3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit((features - mean) / spread, classes)
    weights = model.coef_ / spread
    matrix = np.column_stack([weights, model.intercept_ - weights @ mean]).astype(np.float32)
    return np.vstack([-matrix, matrix]) / 2 if len(matrix) == 1 else matrix


def logits_of(matrix: Floats, features: Floats) -> Floats:
    return np.asarray(features @ matrix[:, :-1].T + matrix[:, -1], np.float32)


def fit_temperature(logits: Floats, classes: Indices) -> float:
    """What to divide logits by so that confidence matches accuracy on held-out photos."""
    count, kinds = logits.shape
    # As in Platt scaling, a few faultless answers are no proof of certainty.
    doubt = 1 / (count + 2)
    wanted = np.eye(kinds)[classes] * (1 - doubt) + doubt / kinds

    def loss(temperature: float) -> float:
        return float(-(wanted * log_softmax(logits / temperature, axis=1)).sum(axis=1).mean())

    return float(minimize_scalar(loss, bounds=(0.3, 10), method="bounded").x)
