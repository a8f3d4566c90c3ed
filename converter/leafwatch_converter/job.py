"""What every training method is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from leafwatch.arrays import Floats
from leafwatch.bundle import Bundle
from leafwatch_converter.folders import LabelledPhoto


@dataclass(frozen=True)
class Job:
    photos: Sequence[LabelledPhoto]
    """To train on, grouped; each has one of `labels`."""
    labels: tuple[str, ...]
    healthy: str
    base: Bundle
    """Whose network to build on. Its manifest still has its own labels."""
    options: Mapping[str, str] = field(default_factory=dict)
    continues: bool = False
    """Whether the photos are corrections to the base, whose labels then start `labels`."""
    features: dict[Path, Floats] = field(default_factory=dict)
    """The base network's features of each photo, as far as they have been needed."""

    def index(self, photo: LabelledPhoto) -> int:
        return self.labels.index(photo.label)


Trainer = Callable[[Job], Bundle]
"""Gives the base with a new classifier over `job.labels`; `train` sets the labels themselves."""
