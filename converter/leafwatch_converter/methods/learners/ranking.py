"""Rank each network's features by entropy, and fuse the best of each in series."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import entropy

from leafwatch.arrays import Floats
from leafwatch_converter.heads.linear import Indices

_BINS = 16


def entropies(features: Floats) -> Floats:
    """In bits, of each column's histogram over its own range."""
    scaled = (features - features.min(axis=0)) / (np.ptp(features, axis=0) + 1e-12)
    bins = np.minimum(scaled * _BINS, _BINS - 1).astype(np.uint8)
    counts = [np.count_nonzero(bins == level, axis=0) for level in range(_BINS)]
    return np.asarray(entropy(counts, base=2), np.float32)


def rank_and_fuse(features: Floats, sizes: Sequence[int], keep: int) -> Indices:
    """The columns of the `keep` most varied features of each network, network after network."""
    found = entropies(features)
    networks = np.split(np.arange(len(found)), np.cumsum(sizes)[:-1])
    return np.concatenate([own[np.argsort(-found[own], kind="stable")[:keep]] for own in networks])
