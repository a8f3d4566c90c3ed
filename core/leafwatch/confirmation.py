"""When sightings of a disease are enough to tell the grower: one rule for SMS and alerts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from leafwatch.diagnosis import Region, Status
from leafwatch.messages import Record

_SAME_OUTLINE_BITS = 8
_SAME_PLACE_OVERLAP = 0.15


@dataclass(frozen=True)
class Rule:
    captures: int = 3
    """Frames that must agree."""
    observations: int = 2
    """A fixed camera repeats its mistakes, so each leaf counts once; twice if its lesions grew."""
    window_hours: float = 72


@dataclass(frozen=True)
class Confirmed:
    label: str
    captures: int
    observations: int
    first_seen: float
    last_seen: float


def confirmed(
    records: Iterable[tuple[str, Record]], now: float, rule: Rule = Rule()
) -> list[Confirmed]:  # noqa: B008
    """The diseases that (node, record) pairs confirm at time `now`; older records play no part."""
    sightings: dict[str, list[tuple[str, Record, Region]]] = defaultdict(list)
    for node, record in sorted(records, key=lambda pair: pair[1].taken_at):
        if record.clock != "doubtful" and abs(now - record.taken_at) <= rule.window_hours * 3600:
            for region in record.diagnosis.regions:
                if region.status is Status.DISEASED and region.label:
                    sightings[region.label].append((node, record, region))
    found = [
        Confirmed(
            label,
            captures=len({record.id for _, record, _ in seen}),
            observations=_observations(seen),
            first_seen=seen[0][1].taken_at,
            last_seen=seen[-1][1].taken_at,
        )
        for label, seen in sightings.items()
    ]
    return [c for c in found if c.captures >= rule.captures and c.observations >= rule.observations]


def _observations(seen: list[tuple[str, Record, Region]]) -> int:
    leaves: dict[str, list[list[Region]]] = defaultdict(list)
    for node, record, region in seen:
        counted = record.diagnosis.healthy_regions + record.diagnosis.diseased_regions
        tiled = max(counted, len(record.diagnosis.regions)) > 1
        for leaf in leaves[node]:
            if any(_same_leaf(other, region, tiled) for other in (leaf[0], leaf[-1])):
                leaf.append(region)
                break
        else:
            leaves[node].append([region])
    return sum(1 + _grew(leaf) for of_node in leaves.values() for leaf in of_node)


def _same_leaf(one: Region, other: Region, tiled: bool) -> bool:
    """Neighbouring tiles share leaves; a lone leaf is known by its place and its outline."""
    width = min(one.box[2], other.box[2]) - max(one.box[0], other.box[0])
    height = min(one.box[3], other.box[3]) - max(one.box[1], other.box[1])
    area = (one.box[2] - one.box[0]) * (one.box[3] - one.box[1])
    if width <= 0 or height <= 0 or width * height < _SAME_PLACE_OVERLAP * area:
        return False
    if tiled or not (one.outline and other.outline):
        return True
    return (int(one.outline, 16) ^ int(other.outline, 16)).bit_count() <= _SAME_OUTLINE_BITS


def _grew(leaf: list[Region]) -> bool:
    """Whether the last two severities clearly pass the first two, which one odd frame cannot fake."""
    severities = [region.severity_percent for region in leaf if region.severity_percent is not None]
    return len(severities) >= 4 and min(severities[-2:]) >= 1.5 * max(severities[:2]) + 0.5
