"""The node's state folder, held by one daemon at a time."""

import fcntl
import os
import shutil
from pathlib import Path

from leafwatch import LeafwatchError
from leafwatch_device.storage import database
from leafwatch_device.storage.notes import Notes
from leafwatch_device.storage.outbox import Outbox
from leafwatch_device.storage.pictures import Pictures

LOW_MB = 100


class Card:
    def __init__(self, folder: Path, stored_pictures_mb: float) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise LeafwatchError(
                f"another node is already running on {folder}: stop it, or set another state"
            ) from None
        self.notes = Notes()
        self.pictures = Pictures(folder / "pictures", stored_pictures_mb * 1e6, self._count_drop)
        self.outbox = Outbox(folder, self.pictures.drop_oldest)
        self.outbox.notes.dropped_pictures += self.notes.dropped_pictures  # to make its file
        self.notes = self.outbox.notes

    def close(self) -> None:
        try:
            self.outbox.close()
        finally:
            os.close(self._lock)

    def problems(self) -> list[str]:
        found = [
            f"the outbox was damaged and set aside as {path.name}; delete that to clear this"
            for path in database.damaged_files(self.outbox.path)[:3]
        ]
        if free_mb(self.folder) < LOW_MB:
            found.append(f"the card has less than {LOW_MB} MB free")
        return found

    def _count_drop(self) -> None:
        self.notes.dropped_pictures += 1


def free_mb(folder: Path) -> int:
    return shutil.disk_usage(folder).free // 10**6
