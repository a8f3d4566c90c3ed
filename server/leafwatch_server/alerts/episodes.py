"""Open and close alerts: one for each block and disease, or node and fault, in an episode."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from leafwatch.confirmation import Confirmed, confirmed
from leafwatch.diagnosis import Status
from leafwatch_server import health
from leafwatch_server.alerts.delivery import target_of
from leafwatch_server.days import DAY, HOUR, day_of, span
from leafwatch_server.site import Site
from leafwatch_server.store import alerts, diagnoses, summaries
from leafwatch_server.store.alerts import Kind

_RECOVERY_POINTS = 15
"""A solar battery swings every day, so its alert ends only well above where it began."""
_CATCH_UP_SECONDS = 900
"""After the collector's own outage, nodes get this long to be heard before they are silent."""

Key = tuple[Kind, int, str]


@dataclass
class _Seen:
    regions: int = 0
    last_at: float = 0


class Episodes:
    def __init__(self, site: Site) -> None:
        self._database, self._settings = site.database, site.settings.alerts
        self._targets = sorted({target_of(url) for url in self._settings.notify})
        self._weighed: dict[Key, tuple[int, float]] = {}

    def update(self, now: float, listening_seconds: float) -> None:
        """`listening_seconds` is how long the collector has been connected to the broker."""
        with self._database.reading() as db:
            ongoing = alerts.ongoing(db, now)
            ids: dict[Key, int] = {(a.kind, a.block_id, a.subject): a.id for a in ongoing}
            holding, begun = self._node_faults(db, now, listening_seconds, ids)
            holding |= {
                key
                for key, alert in zip(ids, ongoing, strict=True)
                if alert.kind == "disease" and not self._is_over(db, key, alert.opened_at, now)
            }
            begun |= self._outbreaks(db, now, ids)
        over = [alert_id for key, alert_id in ids.items() if key not in holding]
        if begun or over or any((alert.snoozed_until or math.inf) <= now for alert in ongoing):
            with self._database.writing() as db:
                for alert_id in over:
                    alerts.close(db, alert_id, now)
                opened = [alerts.open_one(db, *key, text, now) for key, text in begun.items()]
                for alert_id in filter(None, [*opened, *alerts.wake(db, now)]):
                    alerts.queue_notices(db, alert_id, self._targets, now)

    def _node_faults(
        self, db: Connection, now: float, listening_seconds: float, ongoing: dict[Key, int]
    ) -> tuple[set[Key], dict[Key, str]]:
        """The faults that still hold, and the new ones with their summaries."""
        holding: set[Key] = set()
        begun: dict[Key, str] = {}
        key: Key
        low = self._settings.battery_percent
        for node in alerts.ailing_nodes(db, now, low + _RECOVERY_POINTS):
            who = f"Node {node.name} on tree {node.tree}"
            if not health.is_heard(node, now):
                holding.add(key := ("silent", node.block_id, node.name))
                patience = health.MISSED_HEARTBEATS * node.heartbeat_seconds
                if listening_seconds >= min(patience, _CATCH_UP_SECONDS):
                    begun[key] = f"{who} was not heard for {span(now - node.last_seen)}."
            if node.battery is not None and node.battery < low + _RECOVERY_POINTS:
                holding.add(key := ("battery", node.block_id, node.name))
                if node.battery < low:
                    begun[key] = f"{who} was down to {node.battery:.0f}% battery."
        return holding, {key: text for key, text in begun.items() if key not in ongoing}

    def _outbreaks(self, db: Connection, now: float, ongoing: dict[Key, int]) -> dict[Key, str]:
        seen: dict[Key, _Seen] = defaultdict(_Seen)
        for row in summaries.sightings_of(db, day_of(now - 30 * DAY), day_of(now) + 1, None):
            total = seen["disease", row.block_id, row.label]
            total.regions, total.last_at = total.regions + row.regions, row.last_at
        begun = {}
        for key, total in seen.items():
            _, block_id, label = key
            rule, least_incidence = self._settings.threshold(label)
            since = now - rule.window_hours * HOUR
            if key in ongoing or total.last_at < since:
                continue
            # Weigh again on new evidence, and hourly, since incidence also moves as days pass.
            if self._weighed.get(key) == (evidence := (total.regions, now // HOUR)):
                continue
            self._weighed[key] = evidence
            # What an earlier episode of this disease saw cannot begin another.
            ends = [a.closed_at for a in alerts.episodes(db, block_id) if a.subject == label]
            since = max([since, *filter(None, ends)])
            frames = diagnoses.evidence(db, block_id, label, since)
            pairs = [(str(frame.tree_id), frame.corrected) for frame in frames]
            found = [one for one in confirmed(pairs, now, rule) if one.label == label]
            if found and (share := _incidence(db, key, since, now)) >= least_incidence:
                begun[key] = _summary(found[0], frames, share)
                del self._weighed[key]
        return begun

    def _is_over(self, db: Connection, key: Key, opened_at: float, now: float) -> bool:
        """Only days on which the block was seen without the disease count: silence ends nothing."""
        _, block_id, label = key
        first = day_of(opened_at - self._settings.threshold(label)[0].window_hours * HOUR)
        sighted = summaries.sightings_of(db, first, day_of(now) + 1, block_id)
        last = max((row.day for row in sighted if row.label == label), default=None)
        if last is None:  # people have corrected every sighting
            return True
        return alerts.days_judged(db, block_id, last + 1, day_of(now)) >= self._settings.quiet_days


def _incidence(db: Connection, key: Key, since: float, now: float) -> float:
    """The block's incidence over these days, times this disease's share of the sightings."""
    _, block_id, label = key
    first, last = day_of(since), day_of(now) + 1
    judged = [day for day in summaries.days(db, block_id, first, last) if day.trees_judged]
    sighted = summaries.sightings_of(db, first, last, block_id)
    if not (judged and sighted):
        return 0
    votes = sum((day.incidence_percent or 0) * day.trees_judged for day in judged)
    overall = votes / sum(day.trees_judged for day in judged)
    own = sum(row.regions for row in sighted if row.label == label)
    return float(overall * own / sum(row.regions for row in sighted))


def _summary(found: Confirmed, frames: Sequence[diagnoses.Stored], incidence: float) -> str:
    sighting = Status.DISEASED, found.label
    trees = sorted(
        {
            frame.tree
            for frame in frames
            if any((r.status, r.label) == sighting for r in frame.corrected.diagnosis.regions)
        }
    )
    named = ", ".join(trees[:5]) + (f" and {len(trees) - 5} more" if trees[5:] else "")
    return (
        f"{found.captures} captures agreed, on {'trees' if trees[1:] else 'tree'} {named}. "
        f"Incidence was {incidence:.0f}%."
    )
