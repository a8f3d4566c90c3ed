"""Fit the gate: what a model should call its own subject, another plant, or no plant."""

import msgspec
import numpy as np
from scipy.cluster.vq import kmeans

from leafwatch.arrays import Floats
from leafwatch.bundle import Bundle
from leafwatch.pipeline.network import Gate, Linear
from leafwatch_converter.heads.examples import NO_PLANT, OTHER_PLANT, Examples
from leafwatch_converter.heads.linear import fit_linear

_PROTOTYPES = 4
_ADAPTED_OTHER_PLANT = 0.9
"""A few dozen photos show little of a crop's variety, so only a clear stranger is doubted."""


def fit_gate(examples: Examples, *, penalty: float = 0.03, start: Floats | None = None) -> Gate:
    rows = np.select([examples.kinds == OTHER_PLANT, examples.kinds == NO_PLANT], [1, 2], 0)
    weights = fit_linear(examples.features, rows, 3, penalty=penalty, start=start)
    if 1 not in rows:  # a model for every crop knows no other plant
        weights[1] = 0
        weights[1, -1] = -1000
    return Gate(Linear(weights), _prototypes(examples.subject.features))


def least_likeness(gate: Gate, features: Floats) -> float:
    """A likeness clearly below that of nearly all these photos."""
    low, middle = np.percentile([gate.likeness(row) for row in features], [2, 50])
    return round(float(low - max(0.1, middle - low)), 3)


def strangers(base: Bundle, features: Floats) -> Examples:
    """The base's examples as things that are not this crop, less those that may well be."""
    examples = Examples.read(base)
    prototypes = _prototypes(features)
    own, theirs = (
        (_unit(rows) @ prototypes.T).max(axis=1) for rows in (features, examples.features)
    )
    kept = examples.where(theirs < np.percentile(own, 10))
    return Examples(kept.features, np.where(kept.kinds == NO_PLANT, NO_PLANT, OTHER_PLANT))


def adapt_gate(bundle: Bundle, features: Floats, others: Examples | None = None) -> Bundle:
    """The bundle with a gate that takes `features`, a row a photo, as its familiar subject."""
    gate = fit_gate(Examples.of(features, 0) + (others or strangers(bundle, features)))
    thresholds = msgspec.structs.replace(
        bundle.manifest.thresholds,
        no_leaf=0.5,
        other_plant=_ADAPTED_OTHER_PLANT,
        likeness=least_likeness(gate, features),
    )
    return bundle.changed({"gate": gate.to_bytes()}, thresholds=thresholds)


def widened_gate(bundle: Bundle, features: Floats, examples: Examples) -> Bundle:
    """The bundle with its gate moved to accept corrected photos, if it turns many of them away."""
    gate, limits = (
        Gate.from_bytes(bundle.part("gate"), features.shape[1]),
        bundle.manifest.thresholds,
    )
    if np.mean([gate.accepts(row, limits) for row in features]) >= 0.8:
        return bundle
    gate = fit_gate(Examples.of(features, 0) + examples, start=gate.kinds.weights)
    likeness = min(limits.likeness, least_likeness(gate, features))
    return bundle.changed(
        {"gate": gate.to_bytes()}, thresholds=msgspec.structs.replace(limits, likeness=likeness)
    )


def _prototypes(features: Floats) -> Floats:
    count = min(_PROTOTYPES, 1 + len(features) // 20)
    return _unit(kmeans(_unit(features), count, iter=2, seed=0)[0])


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9), np.float32)
