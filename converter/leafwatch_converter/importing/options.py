"""What a user can say about a model and its conversion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leafwatch.errors import LeafwatchError

Triple = tuple[float, float, float]
Normalisation = tuple[Triple, Triple]
"""Mean and deviation on the 0-255 scale."""

NORMALISATIONS: dict[str, Normalisation] = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "unit": ((0, 0, 0), (255, 255, 255)),
    "signed": ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    "none": ((0, 0, 0), (1, 1, 1)),
}
CHOICES = {
    "normalize": tuple(NORMALISATIONS),
    "channels": ("rgb", "bgr"),
    "precision": ("int8", "float16", "float32"),
    "subject": ("leaf", "fruit"),
}
SIDES = range(8, 2049)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `leafwatch convert`. What is left as None comes from the model."""

    labels: Sequence[str] | str | Path | None = None
    """The classes in the model's order, or a file that lists them."""
    healthy: str | None = None
    normalize: str | None = None
    mean: Sequence[float] | None = None
    deviation: Sequence[float] | None = None
    size: int | tuple[int, int] | None = None
    """Pixels each way, or width and height."""
    centre_crop: float | None = None
    """Share of the shorter side to keep; 0 squeezes the whole picture in."""
    channels: Literal["rgb", "bgr"] = "rgb"
    weights: str | Path | None = None
    """For a model given by its timm name."""
    allow_pickle: bool = False
    base: str | Path = "any"
    """The bundle that supplies the masks or classes, and the features, that the model lacks."""
    crop: str | None = None
    subject: Literal["leaf", "fruit"] | None = None
    precision: str = "int8"
    min_agreement: float = 98
    """Percent."""
    max_drop: float = 1
    """Points of accuracy, or of lesion IoU."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (*choices, None):
                raise LeafwatchError(f"--{name} must be one of {', '.join(choices)}")
        for name, most in {"min_agreement": 100, "max_drop": 100, "centre_crop": 1}.items():
            if not 0 <= (getattr(self, name) or 0) <= most:
                raise LeafwatchError(f"--{name.replace('_', '-')} must be from 0 to {most}")
        given = sum(values is not None for values in (self.mean, self.deviation))
        if given == 1 or (given and self.normalize):
            raise LeafwatchError("give either --normalize, or both --mean and --deviation")
        if self.mean is not None and self.deviation is not None:
            on_byte_scale(self.mean, self.deviation)  # refuse now, not a minute later

    @property
    def width_and_height(self) -> tuple[int, int] | None:
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    @property
    def normalisation(self) -> Normalisation | None:
        if self.mean is not None and self.deviation is not None:
            return on_byte_scale(self.mean, self.deviation)
        return NORMALISATIONS[self.normalize] if self.normalize else None


def on_byte_scale(mean: Sequence[float], deviation: Sequence[float]) -> Normalisation:
    """Values that are all at most 1 are on the 0-1 scale, as torchvision writes them."""
    values = [*mean, *deviation]
    three_each = len(mean) == len(deviation) == 3
    if not (three_each and all(map(math.isfinite, values)) and min(deviation) > 0):
        raise LeafwatchError(
            "the mean and the deviation need three numbers each, the latter above 0"
        )
    scaled = [float(value) * (255 if max(values) <= 1 else 1) for value in values]
    return (scaled[0], scaled[1], scaled[2]), (scaled[3], scaled[4], scaled[5])
