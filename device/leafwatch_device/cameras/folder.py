"""A watched folder as a camera. Its files are only ever read."""

import hashlib
import logging
import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from leafwatch.errors import PhotoError
from leafwatch.photos import Photo, find_photos
from leafwatch.text import printable
from leafwatch_device.cameras.camera import CameraError, Frame
from leafwatch_device.storage.outbox import Outbox, Seen

MOST_FILE_BYTES = 100 * 10**6
_QUIET_SECONDS = 1
_ABANDONED_SECONDS = 120
"""An unreadable file that has not grown for this long is damaged, not half written."""
_LONGEST_REST_SECONDS = 300
_FEW_PHOTOS = 100

log = logging.getLogger(__name__)


class FolderCamera:
    def __init__(self, folder: Path, outbox: Outbox) -> None:
        self._folder, self._outbox = folder, outbox
        self._found: deque[Path] | None = None
        self._waiting: deque[Path] = deque(maxlen=100)
        self._rest_until, self._folder_stamp = 0.0, ""

    def capture(self) -> Frame | None:
        """The oldest whole file that has no record yet; None ends this look at the folder."""
        if self._found is None:
            self._found = deque(self._scan())
        while self._found:
            with suppress(FileNotFoundError):
                if frame := self._read(self._found.popleft()):
                    return frame
        return None

    def rest(self) -> None:
        self._found = None

    def _scan(self) -> list[Path]:
        began = time.thread_time()
        try:
            stamp = _stamp(self._folder.stat())
            if stamp == self._folder_stamp and time.monotonic() < self._rest_until:
                return []
            paths = find_photos(self._folder)
        except OSError as error:
            raise CameraError(f"cannot read {error.filename}: {error.strerror}") from error
        new = []
        for path in paths:
            with suppress(OSError):  # deleted since it was listed
                status, seen = path.stat(), self._outbox.seen(bytes(path))
                if path.is_file() and not (seen and seen.stamp == _stamp(status)):
                    new.append((status.st_mtime_ns, path))
        # Listing thousands of old photos is not free, so an unchanged folder is listed less often.
        if not new and len(paths) > _FEW_PHOTOS:
            rest = min(_LONGEST_REST_SECONDS, 2000 * (time.thread_time() - began))
            self._rest_until, self._folder_stamp = time.monotonic() + rest, stamp
        else:
            self._rest_until = 0
        return [path for _, path in sorted(new)]

    def _read(self, path: Path) -> Frame | None:
        before = path.stat()
        age = abs(time.time() - before.st_ctime)  # unlike mtime, copying does not keep it
        time.sleep(max(0, _QUIET_SECONDS - age))
        content, problem = b"", None
        is_too_large = before.st_size > MOST_FILE_BYTES
        try:
            if is_too_large:
                raise PhotoError(f"the file is past the limit of {MOST_FILE_BYTES // 10**6} MB")
            content = path.read_bytes()
            Photo(content).pixels(1 / 8)
        except (PhotoError, OSError) as error:
            problem = getattr(error, "strerror", None) or str(error)
        is_unfinished = problem and age < _ABANDONED_SECONDS and not is_too_large
        if is_unfinished or _stamp(path.stat()) != _stamp(before):
            if path not in self._waiting:
                log.info("%s waits, as it is not a whole picture yet", printable(path.name))
                self._waiting.append(path)
            return None
        seen = Seen(bytes(path), _stamp(before), hashlib.sha256(content).hexdigest()[:20])
        if (earlier := self._outbox.seen(seen.path)) and earlier.digest == seen.digest:
            self._outbox.note_seen(seen)  # touched or copied again, but the same photo
            return None
        source = printable(str(path.relative_to(self._folder)))[-200:]
        return Frame(b"" if problem else content, source, seen, problem)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"
