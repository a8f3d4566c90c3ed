"""The one verdict rule, for every kind of model: doubt is never health."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec.structs import replace

from leafwatch.bundle.manifest import Manifest
from leafwatch.diagnosis import Box, Diagnosis, Region, Status
from leafwatch.pipeline.network import Reading

_LEAST_VISIBLE_PERCENT = 0.02
_LEAST_HEALTHY_SHARE = 0.6
"""Of a frame's regions that hold a leaf, or that were too poor to tell."""
_LEAST_JUDGED_SHARE = 0.1
"""Of all its regions: one leaf at the edge of a covered lens does not speak for the tree."""

_LEAST_ANSWERED_SHARE = 0.35
_MOST_SUSPECT_ODDS = 6
"""However many regions there are, one this much surer than a lone leaf bars a healthy frame."""


@dataclass(frozen=True)
class Judged:
    region: Region
    reading: Reading | None = None
    """None where the region was refused."""
    suspect: bool = False
    """A tile that bars a healthy frame, as `shows_disease` decides, whatever its own status."""


def shows_disease(reading: Reading, manifest: Manifest, region_count: int, familiar: bool) -> bool:
    """Whether a tile shows too much for its frame to pass as healthy.

    Twigs and fruit are unfamiliar and often classed as diseased, so such a tile needs spots too.
    """
    limits, probabilities = manifest.thresholds, reading.probabilities
    return (
        region_count > 1
        and manifest.labels[probabilities.argmax()] not in manifest.close_up_only
        and _health(reading, manifest) <= _most_health_of_suspect(manifest, region_count)
        and (familiar or reading.masks.severity_percent >= limits.spotted_percent)
    )


def judge_region(
    box: Box, reading: Reading, manifest: Manifest, region_count: int, familiar: bool
) -> Judged:
    """The more regions a frame has, the surer each must be to call the frame diseased."""
    limits = manifest.thresholds
    likeliest = int(reading.probabilities.argmax())
    label, confidence = manifest.labels[likeliest], float(reading.probabilities[likeliest])
    healthy = _health(reading, manifest)
    severity = reading.masks.severity_percent
    spotted = severity >= limits.spotted_percent
    status, reason = Status.UNSURE, None
    if not familiar:
        reason = f"this does not look like what the {manifest.name} model was trained on"
    elif label in manifest.close_up_only and region_count > 1:
        reason = f"{label} can be told only in a close-up"
    elif label == manifest.healthy:
        if healthy < limits.healthy:
            reason = "probably healthy, but not clearly"
        elif spotted:
            reason = f"classed as healthy, yet {severity:.0f}% of it looks spotted"
        else:
            status = Status.HEALTHY
    elif healthy > _most_health_of_suspect(manifest, region_count):
        reason = "possibly diseased, but not clearly"
    elif healthy > (1 - limits.diseased) / (2 * region_count - 1) and not spotted:
        reason = "looks diseased, but among so many regions that could be chance"
    elif confidence < limits.named:
        reason = "probably diseased, but no one disease stands out"
    else:
        status = Status.DISEASED
    unseen = label in manifest.unmeasured or (
        label != manifest.healthy and severity < _LEAST_VISIBLE_PERCENT
    )
    region = Region(
        box=box,
        status=status,
        label=label,
        confidence=round(confidence, 3),
        severity_percent=None if unseen or not reading.masks.leaf_share else round(severity, 2),
        reason=reason,
        outline=reading.masks.outline(),
    )
    return Judged(region, reading, shows_disease(reading, manifest, region_count, familiar))


def judge_frame(judged: Sequence[Judged], size: tuple[int, int], leaves_across: float) -> Diagnosis:
    regions = _without_lucky_verdicts([each.region for each in judged])
    counts = Counter(region.status for region in regions)
    healthy, diseased = counts[Status.HEALTHY], counts[Status.DISEASED]
    leafy = len(regions) - counts[Status.NO_LEAF]
    suspects = [region for region, each in zip(regions, judged, strict=True) if each.suspect]
    enough = max(_LEAST_HEALTHY_SHARE * leafy, _LEAST_JUDGED_SHARE * len(regions))
    if diseased:
        status = Status.DISEASED
    elif healthy >= enough and not suspects:
        status = Status.HEALTHY
    elif healthy or counts[Status.UNSURE] > counts[Status.UNUSABLE] / 4:
        status = Status.UNSURE
    else:
        status = counts.most_common(1)[0][0]
    speaking = [region for region in regions if region.status is status] or regions
    speaking = suspects if suspects and status is Status.UNSURE else speaking
    label = _commonest([region.label for region in speaking])
    confidences = [r.confidence for r in speaking if r.label == label and r.confidence is not None]
    reason = _commonest([region.reason for region in speaking])
    if status is Status.UNSURE and suspects:
        reason = f"{len(suspects)} of {len(regions)} regions look diseased, but not clearly enough"
    elif status is Status.UNSURE and len(regions) > 1:
        reason = (
            f"only {healthy} of {len(regions)} regions could be called healthy; mostly: {reason}"
        )
    measured = [
        (each.region.severity_percent, each.reading.masks.leaf_share)
        for each in judged
        if each.reading and each.region.severity_percent is not None
    ]
    severity = None
    if measured and any(r.severity_percent is not None for r in speaking if r.label == label):
        severity = round(fmean(*zip(*measured, strict=True)), 2)
    return Diagnosis(
        status=status,
        label=label,
        confidence=round((max if diseased else fmean)(confidences), 3) if confidences else None,
        severity_percent=severity,
        incidence_percent=round(100 * diseased / (healthy + diseased), 1)
        if status.is_verdict
        else None,
        reason=reason,
        width=size[0],
        height=size[1],
        leaves_across=round(leaves_across, 1),
        healthy_regions=healthy,
        diseased_regions=diseased,
        regions=tuple(regions),
    )


def _health(reading: Reading, manifest: Manifest) -> float:
    return float(reading.probabilities[manifest.labels.index(manifest.healthy)])


def _most_health_of_suspect(manifest: Manifest, region_count: int) -> float:
    return (1 - manifest.thresholds.diseased) / min(region_count, _MOST_SUSPECT_ODDS)


def _without_lucky_verdicts(regions: Sequence[Region]) -> Sequence[Region]:
    """Where the model is lost on most of a frame, its few sure tiles are not to be believed."""
    answered = sum(region.status.is_verdict for region in regions)
    unsure = sum(region.status in (Status.UNSURE, Status.UNUSABLE) for region in regions)
    if answered >= _LEAST_ANSWERED_SHARE * (answered + unsure):
        return regions
    reason = "most of this frame could not be judged"
    return [
        replace(region, status=Status.UNSURE, reason=reason) if region.status.is_verdict else region
        for region in regions
    ]


def _commonest(values: Sequence[str | None]) -> str | None:
    return next((value for value, _ in Counter(filter(None, values)).most_common(1)), None)
