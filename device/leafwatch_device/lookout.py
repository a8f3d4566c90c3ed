"""One capture: from the camera, through the model, to a record and its pictures on the card."""

import ctypes
import hashlib
import logging
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from leafwatch import LeafwatchError, load_model
from leafwatch.arrays import Pixels
from leafwatch.diagnosis import Diagnosis, Status
from leafwatch.errors import PhotoError
from leafwatch.messages import Record, new_record_id
from leafwatch.photos import Photo, encode_jpeg, encode_png
from leafwatch.pipeline.examination import Examination
from leafwatch.pipeline.model import Model
from leafwatch.text import printable
from leafwatch.watchdog import notify
from leafwatch_device import findings
from leafwatch_device.cameras.camera import Camera, CameraError, Frame
from leafwatch_device.cameras.folder import FolderCamera
from leafwatch_device.cameras.live import LiveCamera
from leafwatch_device.clock import Clock, Moment
from leafwatch_device.settings import Settings
from leafwatch_device.storage.card import Card
from leafwatch_device.storage.pictures import FRAME
from leafwatch_device.updates import Updater
from leafwatch_device.uplink.allowance import Allowance

_FULL_PICTURE_SIDE = 2304
_KEPT_AS_IS_BYTES = 8 * 10**6
_MOST_ATTEMPTS = 3
_REMEMBERED_FINDINGS = 100

log = logging.getLogger(__name__)


def full_picture(content: bytes) -> bytes:
    """Upright, of a size that GSM can carry, and without the file's metadata."""
    return encode_jpeg(Photo(content).thumbnail(_FULL_PICTURE_SIDE), 80)


class Lookout:
    def __init__(
        self, settings: Settings, card: Card, updater: Updater, allowance: Allowance, clock: Clock
    ) -> None:
        self._settings, self._card, self._updater = settings, card, updater
        self._allowance, self._clock = allowance, clock
        self.problem: str | None = None
        """What is wrong with the camera or the model."""
        self.is_live = settings.camera.folder is None
        self._camera: Camera = LiveCamera(settings.camera)
        if folder := settings.camera.folder:
            if not Path(folder).is_dir():
                raise LeafwatchError(f"camera.folder: there is no folder {folder}")
            self._camera = FolderCamera(Path(folder), card.outbox)
        self._last_digest = b""
        self._model_name = ""
        self.model: Model
        self.follow_updates()

    def follow_updates(self) -> bool:
        """Load the updater's model if it has changed. One that fails is rolled back."""
        before = self._model_name
        while (name := self._updater.model) != self._model_name:
            self._updater.diagnosing()
            try:
                self.model, self._model_name = load_model(name), name
            except Exception as error:
                self._updater.crashed(str(error))
                if self._updater.model == name:
                    raise
            else:
                self._updater.succeeded()
        return self._model_name != before

    def close(self) -> None:
        self._camera.rest()

    def look(self) -> Record | None:
        """Take a frame and store its diagnosis. None if a folder has no new photo."""
        self.problem = None
        record = None
        try:
            record = self._look()
        except CameraError as error:
            self.problem = str(error)
            if self.is_live:  # so that a dead camera shows as one, not as its last picture
                record = self._store(Frame(b""), _failed(self.problem), self._clock.moment())
        finally:
            if not record:
                self._camera.rest()
        return record

    def _look(self) -> Record | None:
        for _ in range(1 + self._settings.camera.retries * self.is_live):
            notify("WATCHDOG=1")
            if self.is_live:
                _release_memory()
            if not (frame := self._camera.capture()):
                return None
            moment = self._clock.moment()
            if self.is_live:  # its memory is free for the model, and a retry focuses anew
                self._camera.rest()
            found = self._examine(frame)
            if isinstance(found, Diagnosis) or found.diagnosis.status is not Status.UNUSABLE:
                digest = hashlib.sha256(frame.content).digest()
                if self.is_live and digest == self._last_digest:
                    self.problem = "the camera repeats one frame exactly: it may have frozen"
                self._last_digest = digest
                break
        assert frame
        return self._store(frame, found, moment)

    def _examine(self, frame: Frame) -> Examination | Diagnosis:
        if frame.problem:
            return _failed(frame.problem)
        camera = self._settings.camera
        mark = self._card.folder / "examining"
        if frame.seen and _attempts(mark, frame.seen.digest) > _MOST_ATTEMPTS:
            return _failed(f"the node died {_MOST_ATTEMPTS} times on this photo: is it too large?")
        self._updater.diagnosing()
        try:
            examination = self.model.examine(
                _decoded(frame.content) if self.is_live else frame.content,
                leaves_across=camera.leaves_across,
                ignore=camera.ignore,
            )
        except PhotoError as error:
            self._updater.succeeded()
            return _failed(str(error))
        except Exception as error:
            log.exception("the model failed")
            self.problem = f"the model failed: {error}"
            self._updater.crashed(str(error))
            return self._examine(frame) if self.follow_updates() else _failed(self.problem)
        finally:
            mark.unlink(missing_ok=True)
        self._updater.succeeded()
        return examination

    def _store(self, frame: Frame, found: Examination | Diagnosis, moment: Moment) -> Record:
        diagnosis = found.diagnosis if isinstance(found, Examination) else found
        shown = findings.worth_a_look(diagnosis)
        record = Record(
            id=new_record_id(moment.wall),
            taken_at=round(max(0, moment.wall), 2),
            clock="good" if moment.trusted else "doubtful",
            model=self.model.manifest.name,
            model_id=self.model.bundle.id,
            diagnosis=replace(diagnosis, regions=tuple(diagnosis.regions[i] for i in shown)),
            source=frame.source,
            drawn=self._settings.camera.drawn,
        )
        if isinstance(found, Examination):
            if self._store_crop(record, found, shown[0]):
                record = replace(record, pictured=0)
            large = len(frame.content) > _KEPT_AS_IS_BYTES
            kept = full_picture(frame.content) if large else frame.content
            self._card.pictures.add(record.id, FRAME, kept)
        if self.is_live:
            self._card.notes.captured_at = moment.wall
        self._card.outbox.add(record, moment, frame.seen)
        words = (diagnosis.status, diagnosis.reason or diagnosis.label)
        log.info("%s: %s", frame.source or "frame", printable(", ".join(filter(None, words))))
        return record

    def _store_crop(self, record: Record, examination: Examination, index: int) -> bool:
        policy, pictured_at = self._settings.data.crops, self._card.notes.pictured_at
        now = self._clock.now()
        is_due = findings.is_due_a_crop(
            record.diagnosis, pictured_at, now, fixed_camera=self.is_live
        )
        if not {"all": True, "findings": is_due, "none": False}[policy]:
            return False
        if not self._allowance.allows_crop():
            return False
        pixels, mask = examination.crop(index)
        pictures = self._card.pictures
        if not pictures.add(record.id, "crop", encode_jpeg(pixels)):
            return False
        pictures.add(record.id, "mask", encode_png(mask))
        pictured_at[findings.finding(record.diagnosis)] = round(now)
        if len(pictured_at) > _REMEMBERED_FINDINGS:
            del pictured_at[min(pictured_at, key=pictured_at.__getitem__)]
        return True


def _decoded(jpeg: bytes) -> Pixels:
    """A camera's own frame needs none of Pillow's care, whose copies triple its memory."""
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert pixels is not None
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels), np.uint8)


def _release_memory() -> None:
    """glibc would keep a frame's worth of freed heap, which the camera's process needs next."""
    ctypes.CDLL(None).malloc_trim(0)


def _failed(reason: str) -> Diagnosis:
    return Diagnosis(status=Status.ERROR, reason=reason[:300])


def _attempts(mark: Path, digest: str) -> int:
    """Leave a mark, so that a photo which exhausts the memory cannot do so at every start."""
    try:
        with mark.open("a") as marks:
            marks.write(digest)
        return mark.read_bytes().count(digest.encode())
    except OSError:  # a full card
        return 1
