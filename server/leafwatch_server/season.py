"""A block's season: onset, the progress curve and the area under it, and gaps in coverage."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from itertools import groupby, pairwise

from sqlalchemy import Connection

from leafwatch.errors import LeafwatchError
from leafwatch_server.days import day_of
from leafwatch_server.exports import SprayRow
from leafwatch_server.store import alerts, sprays, summaries
from leafwatch_server.store.summaries import Day

MOST_DAYS = 3 * 366


@dataclass(frozen=True)
class Disease:
    label: str
    first_seen: date
    first_alert: date | None
    peak_percent: float
    peak_day: date
    area: float


@dataclass(frozen=True)
class Gap:
    first: date
    last: date
    frames: int
    """Frames that came in those days, none of them with a verdict."""


@dataclass(frozen=True)
class Season:
    first: date
    last: date
    days: list[Day]
    area: float | None
    """Under the incidence curve, in percent-days, by trapezoids between the judged days."""
    diseases: list[Disease]
    sprays: list[SprayRow]
    gaps: list[Gap]


def season(
    db: Connection, block_id: int, since: date | None, until: date | None, now: float
) -> Season:
    """By default, from the block's first frame of the past year until today."""
    last = min(until.toordinal(), day_of(now)) if until else day_of(now)
    first = since.toordinal() if since else summaries.first_day(db, block_id, last - 365) or last
    if not 0 <= last - min(first, last + 1) < MOST_DAYS or first < date(2000, 1, 1).toordinal():
        raise LeafwatchError(f"a report runs forwards, over 1 to {MOST_DAYS} days that have begun")
    days = summaries.days(db, block_id, first, last)
    curve = {day.day: day.incidence_percent for day in days if day.incidence_percent is not None}
    regions: dict[str, Counter[int]] = defaultdict(Counter)
    for row in summaries.sightings_of(db, first, last, block_id):
        regions[row.label][row.day] = row.regions
    totals = sum(regions.values(), Counter[int]())
    alerted = [(a.subject, day_of(a.opened_at)) for a in alerts.episodes(db, block_id)]

    def disease(label: str) -> Disease:
        own = {
            day: value * regions[label][day] / (totals[day] or 1) for day, value in curve.items()
        }
        peak = max(own, key=own.__getitem__)
        alert = next((d for subject, d in alerted if subject == label and first <= d <= last), None)
        return Disease(
            label,
            date.fromordinal(min(regions[label])),
            date.fromordinal(alert) if alert else None,
            round(own[peak], 2),
            date.fromordinal(peak),
            area_under(own),
        )

    runs = [list(run) for judged, run in groupby(days, lambda d: d.day in curve) if not judged]
    return Season(
        date.fromordinal(first),
        date.fromordinal(last),
        days,
        area_under(curve) if len(curve) > 1 else None,
        [disease(label) for label in regions],
        [SprayRow.of(s) for s in reversed(sprays.listed(db, block_id)) if first <= s.day <= last],
        [
            Gap(
                date.fromordinal(run[0].day),
                date.fromordinal(run[-1].day),
                sum(day.frames for day in run),
            )
            for run in runs
        ],
    )


def area_under(curve: dict[int, float]) -> float:
    steps = pairwise(curve.items())
    return round(sum((end - start) * (one + other) / 2 for (start, one), (end, other) in steps), 1)
