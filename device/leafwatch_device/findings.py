"""What of a frame is worth the airtime: which regions go in its record, and when a crop follows."""

from leafwatch.diagnosis import Diagnosis, Region, Status

_MOST_REGIONS = 3
_ORDER = (Status.DISEASED, Status.UNSURE, Status.HEALTHY, Status.UNUSABLE, Status.NO_LEAF)
_DAY = 24 * 3600
_CROP_AGAIN_SECONDS = {Status.DISEASED: _DAY, Status.UNSURE: _DAY, Status.HEALTHY: 3 * _DAY}
_PLACES = 3


def worth_a_look(diagnosis: Diagnosis) -> list[int]:
    """Region indexes, the most telling first: other diseases and leaves before repeats."""
    regions = diagnosis.regions
    chosen: list[int] = []

    def rank(index: int) -> tuple[object, ...]:
        region = regions[index]
        return (
            region.status is not diagnosis.status,
            _ORDER.index(region.status),
            any(regions[other].label == region.label for other in chosen),
            not chosen and region.label != diagnosis.label,
            any(_overlap(regions[other], region) for other in chosen),
            -(region.confidence or 0),
            -(region.severity_percent or 0),
        )

    telling = sum(region.status is Status.DISEASED for region in regions)
    while len(chosen) < min(len(regions), max(1, min(telling, _MOST_REGIONS))):
        chosen.append(min((i for i in range(len(regions)) if i not in chosen), key=rank))
    return chosen


def _overlap(one: Region, other: Region) -> bool:
    return all(
        one.box[axis] < other.box[axis + 2] and other.box[axis] < one.box[axis + 2]
        for axis in (0, 1)
    )


def finding(diagnosis: Diagnosis) -> str:
    """A name that stays the same while a fixed camera keeps seeing the same thing."""
    if diagnosis.status is Status.HEALTHY:
        return "healthy"
    region = diagnosis.regions[0]
    column = _PLACES * (region.box[0] + region.box[2]) // (2 * diagnosis.width)
    row = _PLACES * (region.box[1] + region.box[3]) // (2 * diagnosis.height)
    return f"{diagnosis.status}/{region.label}/{column}/{row}"


def is_due_a_crop(
    diagnosis: Diagnosis, pictured_at: dict[str, float], now: float, *, fixed_camera: bool
) -> bool:
    """New and doubtful findings are, and a healthy frame now and then."""
    if diagnosis.status not in _CROP_AGAIN_SECONDS:
        return False
    if not fixed_camera and diagnosis.status is not Status.HEALTHY:
        return True
    last = pictured_at.get(finding(diagnosis))
    return last is None or abs(now - last) >= _CROP_AGAIN_SECONDS[diagnosis.status]
