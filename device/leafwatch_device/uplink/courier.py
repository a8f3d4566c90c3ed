"""Send records, then pictures, one message at a time, each until the collector's receipt."""

import math
import secrets
from dataclasses import dataclass

import msgspec

from leafwatch import messages, topics
from leafwatch.messages import PICTURE_CHUNK_BYTES, Diagnoses, Probe, Receipt
from leafwatch_device.clock import TOLERANCE_SECONDS, Clock
from leafwatch_device.settings import Settings
from leafwatch_device.storage.card import Card
from leafwatch_device.storage.pictures import Picture
from leafwatch_device.uplink.allowance import Allowance
from leafwatch_device.uplink.link import Link, retry_seconds

_BATCH_BYTES = 24 * 1024
_RETRY_BYTES = 4 * 1024
"""While the collector is silent, every repeat is paid for."""
_RECEIPT_SECONDS = 10
_PROBE_SECONDS = 24 * 3600
_REMEMBERED = 32


@dataclass(frozen=True)
class _Parcel:
    """Records, a piece of a picture, or with neither a probe."""

    kind: str
    payload: bytes
    records: tuple[str, ...] = ()
    picture: Picture | None = None
    next_chunk: int | None = None
    """None for a picture's last piece."""


def probe_payload() -> bytes:
    return messages.encode(Probe(records=[], nonce=secrets.token_hex(6)))


class Courier:
    """With one message in flight, no backlog can overflow the broker's queue or the memory."""

    def __init__(
        self, settings: Settings, link: Link, card: Card, allowance: Allowance, clock: Clock
    ) -> None:
        self._settings, self._link, self._card = settings, link, card
        self._allowance, self._clock = allowance, clock
        self.has_answer = False
        """Whether the collector has answered a message of this courier's."""
        self._sent: dict[str, tuple[_Parcel, float]] = {}
        self._awaited: _Parcel | None = None
        self._repeat_at = self._probe_at = 0.0
        self._silences = 0

    @property
    def is_idle(self) -> bool:
        """Whether, after `send`, nothing is left that could go now."""
        return self._link.is_up and self._awaited is None

    @property
    def is_cut_off(self) -> bool:
        return not self._link.is_up or self._silences > 0

    @property
    def due(self) -> float:
        """The uptime at which `send` has something to do, unless an event comes first."""
        return self._repeat_at if self._awaited and self._link.is_up else math.inf

    def on_connect(self) -> None:
        self._awaited, self._probe_at, self._silences = None, 0, 0

    def on_receipt(self, receipt: Receipt, uptime: float) -> None:
        """`uptime` is when it arrived. A late receipt counts as much as a prompt one."""
        for digest in filter(self._sent.__contains__, receipt.stored):
            parcel, sent_at = self._sent.pop(digest)
            self.has_answer, self._silences = True, 0
            if parcel == self._awaited:
                self._awaited = None
            self._repeat_at = min(self._repeat_at, uptime + _RECEIPT_SECONDS)
            if parcel.records:
                self._card.outbox.receipt(parcel.records, receipt.now or self._clock.now())
            elif parcel.picture:
                self._advance(parcel.picture, parcel.next_chunk)
            elif uptime - sent_at < TOLERANCE_SECONDS / 2:
                # Only a probe is unique: another receipt may have waited at the broker for days.
                self._probe_at = uptime + _PROBE_SECONDS
                if receipt.now is not None:
                    self._clock.booted_at = receipt.now - (sent_at + uptime) / 2
                    self._card.outbox.date_boot(self._clock.boot, self._clock.booted_at)

    def send(self) -> None:
        """Publish the next message, or repeat one whose receipt is overdue."""
        now = self._clock.uptime()
        if not self._link.is_up:
            return
        if self._awaited and now >= self._repeat_at:
            if self._link.is_busy:  # still crossing a slow link
                self._repeat_at = now + _RECEIPT_SECONDS
                return
            self._silences += 1
        elif self._awaited and not (self._awaited.picture and self._card.outbox.has_backlog()):
            return
        # The time is asked first, so that the backlog leaves with its times repaired.
        probe = _Parcel(topics.DIAGNOSES, probe_payload()) if now >= self._probe_at else None
        parcel = (None if self._silences else probe) or self._batch() or probe or self._chunk()
        self._awaited = parcel
        if parcel:
            digest = messages.digest(topics.up(self._settings.name, parcel.kind), parcel.payload)
            self._sent[digest] = parcel, now
            if len(self._sent) > _REMEMBERED:
                del self._sent[next(iter(self._sent))]
            longest = self._settings.broker.longest_retry_seconds
            wait = (
                retry_seconds(self._silences + 4, longest) if self._silences else _RECEIPT_SECONDS
            )
            self._repeat_at = now + min(wait, max(1, longest))
            self._link.publish(parcel.kind, parcel.payload)

    def _batch(self) -> _Parcel | None:
        room = _RETRY_BYTES if self._silences else _BATCH_BYTES
        bodies: dict[str, msgspec.Raw] = {}
        for entry in self._card.outbox.waiting():
            bodies[entry.record.id] = body = msgspec.Raw(messages.encode(entry.record))
            if (room := room - len(body)) <= 0:
                break
        if not bodies:
            return None
        payload = messages.encode(Diagnoses(records=list(bodies.values())))
        return _Parcel(topics.DIAGNOSES, payload, records=tuple(bodies))

    def _chunk(self) -> _Parcel | None:
        card = self._card
        while picture := card.pictures.next_to_send():
            index = card.notes.next_chunk.get(picture.name, 0)
            start = index * PICTURE_CHUNK_BYTES
            allowance = self._allowance
            allows = allowance.allows if picture.kind == "full" else allowance.allows_crop
            if not allows(picture.size - start):
                return None
            if not card.outbox.holds(picture.record):  # the power failed before its commit
                self._advance(picture, None)
            elif content := card.pictures.read(picture):
                count = math.ceil(len(content) / PICTURE_CHUNK_BYTES)
                return _Parcel(
                    f"{topics.PICTURE}/{picture.record}/{picture.kind}/{index}/{count}",
                    content[start : start + PICTURE_CHUNK_BYTES],
                    picture=picture,
                    next_chunk=index + 1 if index + 1 < count else None,
                )
        return None

    def _advance(self, picture: Picture, next_chunk: int | None) -> None:
        progress = self._card.notes.next_chunk
        if next_chunk is None:
            progress.pop(picture.name, None)
            self._card.pictures.remove(picture)
        else:
            progress[picture.name] = max(next_chunk, progress.get(picture.name, 0))
            if len(progress) > _REMEMBERED:
                del progress[next(iter(progress))]
            self._card.outbox.save_notes()
