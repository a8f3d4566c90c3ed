"""What Leafwatch says of one photo."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the upright photo."""


class Status(StrEnum):
    HEALTHY = "healthy"
    DISEASED = "diseased"
    UNSURE = "unsure"
    NO_LEAF = "no_leaf"
    UNUSABLE = "unusable"
    ERROR = "error"

    @property
    def is_verdict(self) -> bool:
        """Whether this may count towards health or disease. Nothing else ever does."""
        return self in (Status.HEALTHY, Status.DISEASED)


class Region(Struct, frozen=True, kw_only=True):
    """One leaf, or one tile of a frame with many."""

    box: Box
    status: Status
    label: str | None = None
    confidence: float | None = None
    severity_percent: float | None = None
    reason: str | None = None
    outline: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")] | None = None
    """The leaf's shape as 8 x 8 bits in hexadecimal, to know it again in a later frame."""


class Diagnosis(Struct, frozen=True, kw_only=True):
    """The sum of a photo's regions."""

    status: Status
    label: str | None = None
    confidence: float | None = None
    severity_percent: float | None = None
    """Lesion area over leaf area; None where it cannot be measured."""
    incidence_percent: float | None = None
    """Diseased regions among those with a verdict; None unless the photo has a verdict."""
    reason: str | None = None
    width: int = 0
    height: int = 0
    leaves_across: float | None = None
    """The scale at which the photo was judged, as given or as estimated."""
    healthy_regions: int = 0
    diseased_regions: int = 0
    regions: tuple[Region, ...] = ()
