"""Select features by binary grey wolf optimisation, in the first form of Emary et al."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from leafwatch_converter.methods.learners.table import Table

Bits = NDArray[np.bool_]

_WOLVES = 8
_ROUNDS = 20
_NEIGHBOURS = 5
_ERROR_WEIGHT = 0.99
_MOST_ROWS = 240


def select_features(table: Table) -> Bits:
    """Few features on which the nearest neighbours, from other folds, have the right class."""
    rows = table.sample(_MOST_ROWS)
    apart = np.where(rows.folds[:, None] == rows.folds, np.inf, 0).astype(np.float32)
    members = rows.classes[:, None] == np.arange(rows.classes.max() + 1)
    count = min(_NEIGHBOURS, len(members) - 1)

    def cost(kept: Bits) -> float:
        if not kept.any():
            return np.inf
        features = rows.features[:, kept]
        products = features @ features.T
        nearest = np.argpartition(products.diagonal() - 2 * products + apart, count)[:, :count]
        error = np.mean(members[nearest].sum(axis=1).argmax(axis=1) != rows.classes)
        return float(_ERROR_WEIGHT * error + (1 - _ERROR_WEIGHT) * kept.mean())

    return hunt(cost, table.features.shape[1], np.random.default_rng(0))


def hunt(cost: Callable[[Bits], float], length: int, rng: np.random.Generator) -> Bits:
    """The cheapest bits that the pack finds. Alpha, beta and delta are the best three so far."""
    pack = rng.random((_WOLVES, length)) < 0.5
    leaders: list[tuple[float, Bits]] = []
    for reach in np.linspace(2, 0, _ROUNDS):
        leaders = sorted(leaders + [(cost(wolf), wolf) for wolf in pack], key=lambda x: x[0])[:3]
        pack = follow(pack, np.array([wolf for _, wolf in leaders]), reach, rng)
    return leaders[0][1]


def follow(pack: Bits, leaders: Bits, reach: float, rng: np.random.Generator) -> Bits:
    """Each wolf steps towards each leader, and takes each bit from one of the three steps."""
    shape = (3, *pack.shape)
    pull = reach * (2 * rng.random(shape) - 1)
    distance = np.abs(2 * rng.random(shape) * leaders[:, None] - pack)
    steps = leaders[:, None] | (expit(10 * (pull * distance - 0.5)) >= rng.random(shape))
    return np.asarray(np.choose(rng.integers(3, size=pack.shape), steps))
