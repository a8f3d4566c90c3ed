"""Figures with 95% confidence intervals."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_RESAMPLES = 300
_Z = 1.96

Rows = NDArray[np.int64]


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float

    def percent(self) -> str:
        return f"{self.value:.1%} ({100 * self.low:.1f}-{100 * self.high:.1f})"

    def decimal(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f}-{self.high:.3f})"


def proportion(successes: Sequence[bool] | NDArray[np.bool_]) -> Estimate | None:
    """Wilson's interval, which stays honest at 0% and 100%."""
    if not (count := len(successes)):
        return None
    return _wilson(float(np.mean(successes)), count)


def balanced(per_class: Sequence[NDArray[np.bool_]]) -> Estimate | None:
    """The mean of the classes' success rates, as sure as that many even classes would make it."""
    present = [successes for successes in per_class if len(successes)]
    if not present:
        return None
    count = len(present) ** 2 / sum(1 / len(successes) for successes in present)
    return _wilson(float(np.mean([successes.mean() for successes in present])), count)


def resampled(figure: Callable[[Rows], float], count: int) -> Estimate | None:
    """The bootstrap over `count` photos; `figure` is given row numbers, and may return NaN."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if not count or np.isnan(value := figure(np.arange(count))):
            return None
        draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
        low, high = np.nanpercentile([value, *map(figure, draws)], [2.5, 97.5])
    return Estimate(*(round(float(number), 4) for number in (value, low, high)))


def _wilson(share: float, count: float) -> Estimate:
    middle = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    reach = _Z * (share * (1 - share) / count + _Z**2 / (4 * count**2)) ** 0.5 / (1 + _Z**2 / count)
    return Estimate(
        round(share, 4), round(max(0.0, middle - reach), 4), round(min(1.0, middle + reach), 4)
    )
