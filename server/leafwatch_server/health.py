"""Whether a node can be believed, and what a technician would have to do for it."""

from typing import Any

from sqlalchemy import ColumnElement

from leafwatch.messages import Heartbeat
from leafwatch_server.days import HOUR, span
from leafwatch_server.store.database import AnyRow

MISSED_HEARTBEATS = 3
LEAST_PATIENCE_SECONDS = 60
RUN_OF_MISSES = 3
"""Frames in a row without a verdict, from which a tree is a gap."""
VISIT_AFTER_MISSES = 10
STALE_SECONDS = 36 * HOUR
"""A verdict lasts through a night and a cloudy day."""
_LOW_DISK_MB = 200
_HOT_CELSIUS = 80


def is_heard(node: Any, now: float) -> Any:
    """For a row of `nodes`, a bool; for its columns, a condition. One rule thus serves both."""
    quiet = now - node.last_seen
    patient = quiet / MISSED_HEARTBEATS <= node.heartbeat_seconds
    return patient | (quiet <= LEAST_PATIENCE_SECONDS)


def is_seeing(node: Any, now: float) -> Any:
    """As `is_heard`: whether the node's last verdict still speaks for its tree."""
    fresh = node.verdict_at >= now - STALE_SECONDS
    return is_heard(node, now) & fresh & (node.misses < RUN_OF_MISSES)


def gap(node: AnyRow | None, now: float) -> str | None:
    """Why nothing is known of the node's tree today, if that is so."""
    if node is None:
        return "No node on this tree"
    if not node.last_seen:
        return "Never heard from"
    if not is_heard(node, now):
        return f"Silent for {span(now - node.last_seen)}"
    if is_seeing(node, now):
        return None
    if node.misses >= RUN_OF_MISSES:
        return f"No verdict in the last {node.misses} frames"
    if not node.verdict_at:
        return "No verdict yet"
    return f"No verdict for {span(now - node.verdict_at)}"


def needs_visit(node: Any, now: float, battery_percent: float) -> ColumnElement[bool]:
    """The condition on the columns of `nodes` under which `visit_reasons` has any."""
    return (  # type: ignore[no-any-return]
        ~is_heard(node, now)
        | _is_blind(node, now)
        | (node.battery < battery_percent)
        | node.trouble.is_not(None)
    )


def visit_reasons(node: AnyRow, now: float, battery_percent: float) -> list[str]:
    reasons = []
    if not is_heard(node, now):
        reasons.append(f"{gap(node, now)}: check its power, antenna and SIM")
    elif _is_blind(node, now):
        reasons.append(f"{gap(node, now)}: check the lens, its aim and the clock")
    if node.battery is not None and node.battery < battery_percent:
        reasons.append(f"Battery at {node.battery:.0f}%: clean the panel, check the battery")
    return reasons + (node.trouble or "").splitlines()


def trouble_in(beat: Heartbeat) -> list[str]:
    found = [" ".join(problem.split())[:300] for problem in beat.problems[:10]]
    if beat.disk_free_mb is not None and beat.disk_free_mb < _LOW_DISK_MB:
        found.append(f"Only {beat.disk_free_mb} MB is free on its card")
    if (beat.temperature_celsius or 0) >= _HOT_CELSIUS:
        found.append(f"At {beat.temperature_celsius:.0f} °C: shade or vent its box")
    if beat.dropped_records and beat.backlog:
        found.append(f"Lost {beat.dropped_records} diagnoses to a full card")
    return found


def _is_blind(node: Any, now: float) -> Any:
    lapsed = (node.frame_at > 0) & (node.frame_at < now - STALE_SECONDS)
    return lapsed | (node.misses >= VISIT_AFTER_MISSES)
