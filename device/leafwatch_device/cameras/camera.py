"""What every camera offers."""

from dataclasses import dataclass
from typing import Protocol

from leafwatch import LeafwatchError
from leafwatch_device.storage.outbox import Seen


class CameraError(LeafwatchError):
    """A camera that is absent, busy or hung."""


@dataclass(frozen=True)
class Frame:
    content: bytes
    """A picture file."""
    source: str | None = None
    seen: Seen | None = None
    """Source and seen are for a file from a folder."""
    problem: str | None = None
    """Why that file has no content."""


class Camera(Protocol):
    def capture(self) -> Frame | None:
        """The next frame, or None if there is no new one. May raise `CameraError`."""

    def rest(self) -> None:
        """Release the hardware until the next capture."""
