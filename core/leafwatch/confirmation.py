"""When sightings of a disease are enough to tell the grower: one rule for SMS and alerts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from leafwatch.diagnosis import Region, Status
from leafwatch.messages import Record

_SAME_OUTLINE_OVERLAP = 0.65
_WIND_BITS = 3
_SAME_PLACE_OVERLAP = 0.15
_HEALTHY_FRAMES_PER_SIGHTING = 4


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


_USUAL = Rule()


class _Sighting(NamedTuple):
    record: Record
    region: Region


def confirmed(
    records: Iterable[tuple[str, Record]], now: float, rule: Rule = _USUAL
) -> list[Confirmed]:
    """The diseases that (node, record) pairs confirm at time `now`; older records play no part."""
    by_node: dict[str, list[Record]] = defaultdict(list)
    for node, record in sorted(records, key=lambda pair: (pair[1].taken_at, pair[1].id)):
        if record.clock != "doubtful" and abs(now - record.taken_at) <= rule.window_hours * 3600:
            by_node[node].append(record)
    by_label: dict[str, list[list[_Sighting]]] = defaultdict(list)
    for of_node in by_node.values():
        for label, seen in _standing(of_node).items():
            by_label[label].append(seen)
    found = []
    for label, nodes in sorted(by_label.items()):
        captures = len({one.record.id for seen in nodes for one in seen})
        observations = sum(1 + _grew(leaf) for seen in nodes for leaf in _leaves(seen))
        found.append(Confirmed(label, captures, observations))
    return [c for c in found if c.captures >= rule.captures and c.observations >= rule.observations]


def _standing(records: list[Record]) -> dict[str, list[_Sighting]]:
    """One node's sightings by label, but for those that its later healthy frames outvote.

    Lesions do not heal, and among hundreds of frames a few are always wrong.
    """
    standing: dict[str, list[_Sighting]] = defaultdict(list)
    agreeing: Counter[str] = Counter()
    healthy = 0
    for record in reversed(records):
        healthy += record.diagnosis.status is Status.HEALTHY
        regions = record.diagnosis.regions
        diseased = [(r.label, r) for r in regions if r.status is Status.DISEASED and r.label]
        agreeing.update({label for label, _ in diseased})
        for label, region in diseased:
            if healthy <= _HEALTHY_FRAMES_PER_SIGHTING * agreeing[label]:
                standing[label].append(_Sighting(record, region))
    return {label: seen[::-1] for label, seen in standing.items()}


def _leaves(seen: list[_Sighting]) -> list[list[_Sighting]]:
    leaves: list[list[_Sighting]] = []
    for sighting in seen:
        said = sighting.record.diagnosis
        tiled = max(said.healthy_regions + said.diseased_regions, len(said.regions)) > 1
        for leaf in leaves:
            # A lone leaf may drift from frame to frame; tiles stay, and must not chain together.
            known = leaf[:1] if tiled else (leaf[0], leaf[-1])
            if any(_same_leaf(other.region, sighting.region, tiled) for other in known):
                leaf.append(sighting)
                break
        else:
            leaves.append([sighting])
    return leaves


def _same_leaf(one: Region, other: Region, tiled: bool) -> bool:
    """Neighbouring tiles share leaves; a lone leaf is known by its place and its outline."""
    width = min(one.box[2], other.box[2]) - max(one.box[0], other.box[0])
    height = min(one.box[3], other.box[3]) - max(one.box[1], other.box[1])
    area = (one.box[2] - one.box[0]) * (one.box[3] - one.box[1])
    if width <= 0 or height <= 0 or width * height < _SAME_PLACE_OVERLAP * area:
        return False
    if tiled or not (one.outline and other.outline):
        return True
    first, second = int(one.outline, 16), int(other.outline, 16)
    both, either = (first & second).bit_count(), (first | second).bit_count()
    return either - both <= _WIND_BITS or both >= _SAME_OUTLINE_OVERLAP * either


def _grew(leaf: list[_Sighting]) -> bool:
    """Whether its last two frames clearly pass its first two, which one odd frame cannot fake."""
    worst: dict[str, float] = {}
    for record, region in leaf:
        if region.severity_percent is not None:
            worst[record.id] = max(worst.get(record.id, 0), region.severity_percent)
    severities = list(worst.values())
    return len(severities) >= 4 and min(severities[-2:]) >= 1.5 * max(severities[:2]) + 0.5
