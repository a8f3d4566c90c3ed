"""A model as it arrived: runnable in its own framework, and able to become a TFLite file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.errors import LeafwatchError
from leafwatch_converter.importing.options import SIDES, Normalisation

_USUAL_SIZE = 224, 224


@dataclass(frozen=True)
class Layout:
    """The picture that a network takes."""

    width: int
    height: int
    channels_last: bool

    @property
    def shape(self) -> tuple[int, ...]:
        size = self.height, self.width
        return (1, *size, 3) if self.channels_last else (1, 3, *size)

    def batch(self, picture: Floats) -> Floats:
        """Height x width x 3 as a batch of one."""
        return np.ascontiguousarray(picture if self.channels_last else picture.transpose(2, 0, 1))[
            None
        ]


@dataclass(frozen=True, kw_only=True)
class Source:
    run: Callable[[Floats], Floats]
    """From a normalised picture (height x width x 3) or features to the output, without batch."""
    lower: Callable[[], bytes]
    layout: Layout | None
    """None for a head, which takes features."""
    quantized: bool = False
    labels: Sequence[str] | None = None
    normalisation: Normalisation | None = None
    centre_crop: float | None = None


def find_layout(shape: Sequence[int | None], size: tuple[int, int] | None) -> Layout:
    """From an input's shape, with None for its free axes, and the width and height asked for."""
    written = " x ".join("?" if length is None else str(length) for length in shape)
    if len(shape) != 4 or 3 not in (shape[1], shape[3]):
        raise LeafwatchError(
            f"the model's input has the shape {written}, which is no colour picture: "
            "it must be batch x 3 x height x width, or batch x height x width x 3"
        )
    if shape[0] not in (1, None):
        raise LeafwatchError(
            f"the model's input has the shape {written}: "
            "export it again with a batch of one, or a dynamic batch"
        )
    channels_last = shape[1] != 3
    height, width = shape[1:3] if channels_last else shape[2:]
    asked_width, asked_height = size or _USUAL_SIZE
    layout = Layout(width or asked_width, height or asked_height, channels_last)
    if size and size != (layout.width, layout.height):
        raise LeafwatchError(
            f"the model's input has the shape {written}, but --size is {size[0]}x{size[1]}"
        )
    if layout.width not in SIDES or layout.height not in SIDES:
        raise LeafwatchError(
            f"the model's input is {layout.width} x {layout.height} pixels: "
            f"each side must be from {SIDES[0]} to {SIDES[-1]}"
        )
    return layout


@contextmanager
def explained(problem: str) -> Iterator[None]:
    """Turn whatever a framework raises on a user's model into one line that starts `problem`."""
    try:
        yield
    except LeafwatchError:
        raise
    except Exception as error:
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise LeafwatchError(f"{problem} ({cause[:300]})") from error
