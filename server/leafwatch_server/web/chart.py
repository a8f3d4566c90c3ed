"""Lay a series out for `chart` in the templates. Across, everything is in percent of the width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from leafwatch_server.days import DAY, start_of
from leafwatch_server.store.summaries import Day

_TOPS = (1, 2, 4, 10, 20, 40, 60, 80, 100)


class Sample(NamedTuple):
    start: float
    end: float
    value: float | None
    """None is a gap, which is hatched and never bridged."""


class Mark(NamedTuple):
    at: float
    kind: Literal["spray", "model"]
    text: str


@dataclass(frozen=True)
class Chart:
    top: float
    """Heights are in percent of this, measured down from it."""
    points: list[tuple[float, float, float]]
    """Across, down, and the value."""
    lines: list[tuple[float, float, float, float]]
    gaps: list[tuple[float, float]]
    """Left edge and width."""
    marks: list[tuple[float, Mark]]
    ticks: list[str]
    """For the left edge, the middle and the right edge."""


def daily(days: Sequence[Day], field: str) -> list[Sample]:
    return [Sample(start_of(day.day), start_of(day.day + 1), getattr(day, field)) for day in days]


def chart(samples: Sequence[Sample], marks: Sequence[Mark] = ()) -> Chart:
    start, end = samples[0].start, samples[-1].end
    highest = max(sample.value or 0 for sample in samples)
    top = next((top for top in _TOPS if top >= highest), math.ceil(highest))

    def across(at: float) -> float:
        return round(100 * (at - start) / (end - start), 2)

    points, lines, gaps = [], [], []
    for is_gap, grouped in groupby(samples, lambda sample: sample.value is None):
        run = list(grouped)
        if is_gap:
            gaps.append((across(run[0].start), across(run[-1].end) - across(run[0].start)))
            continue
        placed = [
            (across((left + right) / 2), round(100 - 100 * (value or 0) / top, 1), value or 0)
            for left, right, value in run
        ]
        points += placed if len(samples) <= 62 or len(placed) == 1 else []
        lines += [(*one[:2], *other[:2]) for one, other in pairwise(placed)]
    pattern = "%-d %b" if end - start > 2 * DAY else "%H:%M" if end - start > 600 else "%H:%M:%S"
    moments = start, (start + end) / 2, end - 1
    return Chart(
        top,
        points,
        lines,
        gaps,
        [(across(mark.at), mark) for mark in marks if start <= mark.at <= end],
        [datetime.fromtimestamp(moment).strftime(pattern) for moment in moments],
    )
