"""Three ways to make one decision from many two-class SVMs."""

import math
from typing import Literal

import numpy as np

from leafwatch.arrays import Floats

Strategy = Literal["one-vs-all", "one-vs-one", "dag"]

_TIE_BREAK = 0.01


def class_scores(margins: Floats, strategy: Strategy) -> Floats:
    """A score for each class, highest for the strategy's winner.

    One-vs-all takes a margin per class. The others take one per pair, in the order (0, 1),
    (0, 2) ... (1, 2) ..., positive for the pair's first class.
    """
    if strategy == "one-vs-all":
        return margins
    count = (1 + math.isqrt(1 + 8 * len(margins))) // 2
    duels = np.zeros((count, count), np.float32)
    duels[np.triu_indices(count, 1)] = margins
    duels -= duels.T.copy()
    winner = int((duels > 0).sum(axis=1).argmax()) if strategy == "one-vs-one" else _survivor(duels)
    # Votes say nothing of doubt. A class's worst margin does, and only an unbeaten class has a
    # positive one; where the classes beat each other in a circle, the winner barely leads.
    np.fill_diagonal(duels, np.inf)
    scores: Floats = duels.min(axis=1)
    scores[winner] = max(scores[winner], np.delete(scores, winner).max() + _TIE_BREAK)
    return scores


def _survivor(duels: Floats) -> int:
    """Walk the decision graph: the first and last classes left meet, and the loser leaves."""
    first, last = 0, len(duels) - 1
    while first < last:
        first, last = (first, last - 1) if duels[first, last] > 0 else (first + 1, last)
    return first
