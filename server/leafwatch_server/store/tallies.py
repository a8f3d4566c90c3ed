"""Daily sums for trees and blocks, kept in step with the diagnoses so that pages read few rows.

A fixed camera repeats its mistakes, so each tree has one vote a day however many frames it sent.
Sums are added to, never recomputed, and come out the same in whatever order records arrive.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection

from leafwatch.diagnosis import Diagnosis, Status
from leafwatch_server.days import day_of
from leafwatch_server.store.database import greater, in_bulk

_SUMS = ("frames", "judged", "diseased", "measured", "severity")
_ADD_TO_TREES = (
    f"INSERT INTO tree_days (day, tree_id, {', '.join(_SUMS)}) VALUES {{rows}} "
    "ON CONFLICT (day, tree_id) DO UPDATE SET "
    + ", ".join(f"{name} = tree_days.{name} + excluded.{name}" for name in _SUMS)
    + " RETURNING day, tree_id, judged, diseased, measured, severity"
)
_ADD_TO_BLOCKS = (
    f"INSERT INTO block_days (block_id, day, {', '.join(_SUMS)}) VALUES {{rows}} "
    "ON CONFLICT (block_id, day) DO UPDATE SET "
    + ", ".join(f"{name} = block_days.{name} + excluded.{name}" for name in _SUMS)
)
_ADD_SIGHTINGS = (
    "INSERT INTO sightings (day, block_id, label, regions, last_at) VALUES {rows} "
    "ON CONFLICT (day, block_id, label) DO UPDATE SET "
    f"regions = sightings.regions + excluded.regions, {greater('sightings', 'last_at')}"
)


class Entry(NamedTuple):
    block_id: int
    tree_id: int
    at: float
    diagnosis: Diagnosis
    sign: int = 1
    """-1 takes back what was added."""


def add(db: Connection, entries: Iterable[Entry]) -> None:
    added: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0, 0, 0, 0])
    seen: dict[tuple[int, int, str], list[float]] = defaultdict(lambda: [0, 0])
    block_of = {}
    for block_id, tree_id, at, diagnosis, sign in entries:
        block_of[tree_id], day = block_id, day_of(at)
        sums = added[day, tree_id]
        sums[0] += sign
        if diagnosis.status is Status.HEALTHY:
            sums[1] += sign * (diagnosis.healthy_regions or 1)
        elif diagnosis.status is Status.DISEASED:
            for label, regions in _diseased_regions(diagnosis).items():
                sighting = seen[day, block_id, label]
                sighting[:] = sighting[0] + sign * regions, max(sighting[1], at)
                sums[1] += sign * regions
                sums[2] += sign * regions
            sums[1] += sign * diagnosis.healthy_regions
        else:
            continue
        if diagnosis.severity_percent is not None:
            sums[3] += sign
            sums[4] += sign * diagnosis.severity_percent

    votes: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0, 0, 0, 0, 0])
    totals = in_bulk(db, _ADD_TO_TREES, [(*key, *added[key]) for key in sorted(added)])
    for day, tree_id, judged, diseased, measured, severity in totals:
        frames, more_judged, more_diseased, more_measured, more_severity = added[day, tree_id]
        sums = votes[block_of[tree_id], day]
        sums[0] += frames
        # The tree's new vote replaces the one it had before this addition.
        if judged:
            sums[1] += 1
            sums[2] += diseased / judged
        if before := judged - more_judged:
            sums[1] -= 1
            sums[2] -= (diseased - more_diseased) / before
        if measured:
            sums[3] += 1
            sums[4] += severity / measured
        if before := measured - more_measured:
            sums[3] -= 1
            sums[4] -= (severity - more_severity) / before
    in_bulk(db, _ADD_TO_BLOCKS, [(*key, *votes[key]) for key in sorted(votes)])
    in_bulk(db, _ADD_SIGHTINGS, [(*key, *seen[key]) for key in sorted(seen)])


def _diseased_regions(diagnosis: Diagnosis) -> dict[str, int]:
    """By label. Regions that the node counted but left off its list take the frame's label."""
    listed = Counter(
        region.label
        for region in diagnosis.regions
        if region.status is Status.DISEASED and region.label
    )
    if (unlisted := max(diagnosis.diseased_regions, 1) - listed.total()) > 0:
        listed[diagnosis.label or Status.DISEASED.value] += unlisted
    return listed
