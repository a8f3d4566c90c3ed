"""What a record says once people have corrected its regions."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from leafwatch.diagnosis import Status
from leafwatch.messages import Record


class Review(NamedTuple):
    label: str
    """Empty where the region shows nothing to judge."""
    healthy: bool

    @property
    def status(self) -> Status:
        if not self.label:
            return Status.NO_LEAF
        return Status.HEALTHY if self.healthy else Status.DISEASED


def corrected(record: Record, reviews: Mapping[int, Review]) -> Record:
    """The record with the reviews, by region index, in place of the model's answers."""
    if not reviews:
        return record
    diagnosis = record.diagnosis
    regions = list(diagnosis.regions)
    counts = {
        Status.HEALTHY: diagnosis.healthy_regions,
        Status.DISEASED: diagnosis.diseased_regions,
    }
    for index, review in reviews.items():
        region = regions[index]
        for status, change in ((region.status, -1), (review.status, 1)):
            counts[status] = max(0, counts.get(status, 0) + change)
        regions[index] = replace(region, status=review.status, label=review.label or None)
    if tuple(regions) == diagnosis.regions:
        return record
    healthy, diseased = counts[Status.HEALTHY], counts[Status.DISEASED]
    if diseased:
        status = Status.DISEASED
    elif healthy and (
        diagnosis.status is Status.HEALTHY or all(r.status is not Status.UNSURE for r in regions)
    ):
        status = Status.HEALTHY
    else:
        status = Status.UNSURE
    label = next((r.label for r in regions if r.status is status), diagnosis.label)
    # Where a person finds no disease, what the mask measured was something else.
    stands = diagnosis.status is status or (status is Status.DISEASED and len(regions) == 1)
    changed = replace(
        diagnosis,
        status=status,
        label=label,
        severity_percent=diagnosis.severity_percent if stands else None,
        healthy_regions=healthy,
        diseased_regions=diseased,
        regions=tuple(regions),
    )
    return replace(record, diagnosis=changed)
