"""Rows of features to learn from, and the two things that are learned from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from leafwatch.arrays import Floats
from leafwatch_converter.heads.linear import Indices
from leafwatch_converter.tflite.draft import Draft
from leafwatch_converter.tflite.matrix import Matrix

_FURTHEST = 4.0
"""In standard deviations: one wild feature must not outvote all the others."""

Layers = Callable[[Matrix], Matrix]
"""Appends something learned to a TFLite file."""


@dataclass(frozen=True)
class Table:
    features: Floats
    classes: Indices
    folds: Indices
    """Rows from one photo, or from copies of it, share a fold."""

    def where(self, rows: NDArray[np.bool_] | Indices) -> "Table":
        return Table(self.features[rows], self.classes[rows], self.folds[rows])

    def sample(self, most: int) -> "Table":
        """About `most` rows, spread evenly over the classes and folds."""
        if len(self.classes) <= most:
            return self
        cells = self.classes * (self.folds.max() + 1) + self.folds
        rng, each = np.random.default_rng(0), -(-most // len(np.unique(cells)))
        picks = [rng.permutation(np.flatnonzero(cells == cell))[:each] for cell in np.unique(cells)]
        return self.where(np.concatenate(picks))


@dataclass(frozen=True)
class Reduction:
    """Some of the features, standardised, and then perhaps projected."""

    columns: Indices
    mean: Floats
    spread: Floats
    projection: Floats | None = None

    @classmethod
    def standardising(cls, table: Table, columns: Indices | None = None) -> "Reduction":
        columns = np.arange(table.features.shape[1]) if columns is None else columns
        features = table.features[:, columns]
        # A feature that never moved in training has taught nothing: it is ignored.
        spread = np.where(np.ptp(features, axis=0) > 1e-6, features.std(axis=0), 1e12)
        return cls(columns, features.mean(axis=0), spread.astype(np.float32))

    def then(self, projection: Floats, table: Table) -> "Reduction":
        """With a projection, scaled so that its results on `table` vary by 1 on the whole."""
        spread = (self.of(table).features @ projection.T).std()
        return replace(self, projection=(projection / max(spread, 1e-9)).astype(np.float32))

    def of(self, table: Table) -> Table:
        scaled = (table.features[:, self.columns] - self.mean) / self.spread
        scaled = scaled.clip(-_FURTHEST, _FURTHEST)
        return replace(
            table, features=scaled if self.projection is None else scaled @ self.projection.T
        )

    def layers(self, row: Matrix) -> Matrix:
        row = gather(row, self.columns).pair("SUB", self.mean).pair("DIV", self.spread)
        row = row.pair("MAXIMUM", -_FURTHEST).pair("MINIMUM", _FURTHEST)
        return row if self.projection is None else row.linear(self.projection)


def gather(row: Matrix, columns: Indices) -> Matrix:
    indices, options = row.draft.constant(columns, "int32"), schema.GatherOptionsT(axis=1)
    return row.apply("GATHER", indices, shape=(1, len(columns)), options=options)


def to_file(width: int, *stages: Layers) -> bytes:
    """A TFLite file that takes a row of `width` features through the stages."""
    draft = Draft()
    row = Matrix(draft, draft.tensor((1, width)))
    draft.inputs.append(row.tensor)
    for stage in stages:
        row = stage(row)
    draft.outputs.append(row.tensor)
    return draft.finish()
