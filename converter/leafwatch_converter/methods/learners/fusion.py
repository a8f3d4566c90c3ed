"""Fuse sets of features by canonical correlation, and halve them by neighbourhood components."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, eigh
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from leafwatch.arrays import Floats
from leafwatch_converter.methods.learners.table import Reduction, Table

_VARIATES = 20
_RIDGE = 0.5
"""With about as many photos as features, plain CCA finds perfect correlations in noise."""
_NCA_ROUNDS = 15
_NCA_ROWS = 1000


def canonical_directions(
    centred: Floats, sizes: Sequence[int], count: int, ridge: float = _RIDGE
) -> Floats:
    """For each set in turn, `count` rows that project it to agree most with the other sets.

    scikit-learn's CCA takes two sets. For more, the directions are the leading solutions of
    `between v = lambda within v`, with the covariances between the sets and within them.
    """
    covariance = np.cov(centred, rowvar=False)
    within = covariance * block_diag(*(np.ones((size, size)) for size in sizes))
    _, vectors = eigh(covariance - within, within + ridge * np.eye(len(within)))
    blocks = np.split(vectors[:, ::-1][:, :count].T, np.cumsum(sizes)[:-1], axis=1)
    return np.asarray(block_diag(*blocks), np.float32)


def fuse_and_halve(table: Table, sizes: Sequence[int]) -> Reduction:
    scaling = Reduction.standardising(table)
    fusion = scaling.then(canonical_directions(scaling.of(table).features, sizes, _VARIATES), table)
    fused = fusion.of(table.sample(_NCA_ROWS))
    rows, features = fused.features.shape
    neighbourhoods = NeighborhoodComponentsAnalysis(
        min(features // 2, rows), init="pca", max_iter=_NCA_ROUNDS, random_state=0
    ).fit(fused.features / features**0.5, fused.classes)
    return scaling.then(neighbourhoods.components_ @ fusion.projection, table)
