"""Pictures on the card: recent frames, and the crops and masks that wait to be sent."""

import logging
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from leafwatch.files import write_atomically

FRAME = "frame"
"""The kind of a picture that is only kept; every other kind is also sent."""
_MOST_FILES = 2000
_SPARE_BYTES = 50 * 10**6
"""Left free for records, updates and the system."""
_NAME = re.compile(r"(\d+)-([0-9a-f]{32})\.(frame|crop|mask|full)")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Picture:
    serial: int
    record: str
    kind: str
    size: int

    @property
    def name(self) -> str:
        return f"{self.serial}-{self.record}.{self.kind}"


class Pictures:
    """Plain files, so that deleting one gives its room back to the outbox at once."""

    def __init__(self, folder: Path, most_bytes: float, on_drop: Callable[[], None]) -> None:
        """`on_drop` hears of each picture that is lost; old frames that rotate out are not."""
        self._folder, self._most_bytes, self._on_drop = folder, most_bytes, on_drop
        folder.mkdir(exist_ok=True)
        found = []
        for path in folder.iterdir():
            if named := _NAME.fullmatch(path.name):
                found.append(Picture(int(named[1]), named[2], named[3], path.stat().st_size))
            elif path.suffix == ".draft":
                path.unlink()
        found.sort(key=lambda picture: picture.serial)
        self._serial = found[-1].serial if found else 0
        self._bytes = sum(picture.size for picture in found)
        self._frames = [picture for picture in found if picture.kind == FRAME]
        self._unsent = [picture for picture in found if picture.kind != FRAME]

    def add(self, record: str, kind: str, content: bytes) -> bool:
        """Store a picture if room can be made. A frame never pushes out an unsent picture."""
        while not self._fits(len(content)) and (self._frames or (kind != FRAME and self._unsent)):
            if self._frames:
                self.remove(self._frames[0])
            else:
                self.drop_oldest()
        self._serial += 1
        picture = Picture(self._serial, record, kind, len(content))
        if self._fits(len(content)):
            with suppress(OSError):
                write_atomically(self._folder / picture.name, content)
                self._like(picture).append(picture)
                self._bytes += picture.size
                return True
        if kind != FRAME:
            self._on_drop()
        return False

    def next_to_send(self) -> Picture | None:
        """Someone is waiting for a full picture, so it goes before the crops."""
        return min(self._unsent, key=lambda picture: picture.kind != "full", default=None)

    def find(self, record: str, kind: str) -> Picture | None:
        among = self._frames if kind == FRAME else self._unsent
        return next((p for p in among if (p.record, p.kind) == (record, kind)), None)

    def read(self, picture: Picture) -> bytes | None:
        """None, and a counted loss, if the file is gone or damaged."""
        with suppress(OSError):
            if content := (self._folder / picture.name).read_bytes():
                return content
        self.remove(picture)
        self._on_drop()
        return None

    def recent_frames(self) -> Iterator[bytes]:
        """Newest first, one in memory at a time."""
        return filter(None, map(self.read, self._frames[::-1]))

    def remove(self, picture: Picture) -> None:
        if picture in self._like(picture):
            self._like(picture).remove(picture)
            self._bytes -= picture.size
            (self._folder / picture.name).unlink(missing_ok=True)

    def drop_oldest(self) -> bool:
        """Give up one picture for its room, frames first. False if there is none."""
        if not (among := self._frames or self._unsent):
            return False
        log.warning("no room on the card: dropping the picture %s", among[0].name)
        self.remove(among[0])
        self._on_drop()
        return True

    def _like(self, picture: Picture) -> list[Picture]:
        return self._frames if picture.kind == FRAME else self._unsent

    def _fits(self, size: int) -> bool:
        card = shutil.disk_usage(self._folder)
        return (
            len(self._frames) + len(self._unsent) < _MOST_FILES
            and self._bytes + size <= self._most_bytes
            and card.free - size >= min(_SPARE_BYTES, card.total // 20)
        )
