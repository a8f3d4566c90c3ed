"""Choose a classifier and calibrate it, by cross-validation within the training photos."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from leafwatch.arrays import Floats
from leafwatch.pipeline.tflite import Graph
from leafwatch_converter.heads.linear import fit_temperature
from leafwatch_converter.methods.learners.table import Layers, Reduction, Table, to_file

Learner = Callable[[Table], Layers]
"""Fits a classifier, whose layers take a row of features to class scores."""

_MOST_ROWS = 1000
"""Kernel machines cost the square of this, a dozen times for each fold."""


@dataclass(frozen=True)
class Choice:
    content: bytes
    """A TFLite file from all the features to the classifier's output."""
    temperature: float
    note: str


def choose(
    table: Table,
    learners: Mapping[str, Learner],
    reduce: Callable[[Table], Reduction] = Reduction.standardising,
    to_scores: Callable[[Floats], Floats] = np.asarray,
) -> Choice:
    """The most accurate learner, fitted on the whole table.

    The reduction is fitted anew in each fold, and held-out rows go through the TFLite file and
    then `to_scores`, as they will on a node.
    """
    sample = table.sample(_MOST_ROWS)
    scores = {name: np.zeros((len(sample.classes), table.classes.max() + 1)) for name in learners}
    for fold in (folds := np.unique(sample.folds)):
        held = sample.folds == fold
        reduction = reduce(sample.where(~held))
        rows = reduction.of(sample)
        for name, learner in learners.items():
            graph = Graph(to_file(rows.features.shape[1], learner(rows.where(~held))))
            scores[name][held] = [to_scores(graph.run(row)[0]) for row in rows.features[held]]

    def merit(name: str) -> tuple[float, float, float]:
        temperature, loss = fit_temperature(scores[name].astype(np.float32), sample.classes)
        accuracy = balanced_accuracy_score(sample.classes, scores[name].argmax(axis=1))
        return accuracy, -loss, temperature

    best = max(learners, key=merit)
    reduction = reduce(table)
    rows = reduction.of(table)
    among = (
        f", the best of {len(learners)} in {len(folds)} inner folds" if len(learners) > 1 else ""
    )
    return Choice(
        to_file(table.features.shape[1], reduction.layers, learners[best](rows)),
        merit(best)[2],
        f"Classifier: {best}{among}, on {rows.features.shape[1]} inputs "
        f"from {table.features.shape[1]} features.",
    )
