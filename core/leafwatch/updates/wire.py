"""The messages below `update/`.

All go at QoS 0, so that a broker queues nothing that a node would pay for later. A node asks
again for chunks, and the collector asks again for progress, until each has its answer.
"""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from leafwatch.messages import Message
from leafwatch.updates.orders import Digest, Parcel, Serial, Size
from leafwatch.updates.trust import Signed

OFFER, ASK, CHUNK = "update/order", "update/ask", "update/chunk"
WANT, PROGRESS = "update/want", "update/progress"

CHUNK_BYTES = 8 * 1024
WINDOW_BYTES = 4 * CHUNK_BYTES
"""What one `Want` brings, and so the most that a cut can waste."""
MOST_DETAIL = 300

Count = Annotated[int, Meta(ge=0, le=10**6)]
Milliseconds = Annotated[float, Meta(ge=0, le=10**9)]


class Stage(StrEnum):
    """Where one order stands on one node."""

    QUEUED = "queued"
    SENT = "sent"
    OFFLINE = "offline"
    REFUSED = "refused"
    SUPERSEDED = "superseded"
    RECALLING = "recalling"
    # The collector alone knows those above; a node reports those below.
    UNKNOWN = "unknown"
    WAITING = "waiting"
    DOWNLOADING = "downloading"
    TESTING = "testing"
    READY = "ready"
    ACTIVE = "active"
    FAILED = "failed"
    REVERTED = "reverted"
    RECALLED = "recalled"


class Shadow(Struct, frozen=True, kw_only=True):
    """The old and the new model on the same frames, as counts that add up over nodes."""

    frames: Count = 0
    """Those in which either model found a leaf to judge."""
    old_unsure: Count = 0
    new_unsure: Count = 0
    compared: Count = 0
    """Frames on which both gave a verdict."""
    disagreed: Count = 0
    old_diseased: Count = 0
    missed: Count = 0
    """Diseased to the old model, and healthy to the new."""
    old_ms: Milliseconds = 0
    new_ms: Milliseconds = 0


class Offer(Message, frozen=True, kw_only=True):
    """down/update/order."""

    serial: Serial
    """Repeated outside the signature, so that a refusal can say what it refuses."""
    signed: Signed
    shadow: bool = False


class Ask(Message, frozen=True, kw_only=True):
    """down/update/ask: report progress, and with `switch` start to use a model that is ready."""

    serial: Serial
    switch: bool = False


class Want(Message, frozen=True, kw_only=True):
    """up/update/want: send a window of chunks from this offset of a packed parcel."""

    serial: Serial
    parcel: Digest
    offset: Size
    left: Size
    """Bytes of the whole update that the node still lacks."""


class Progress(Message, frozen=True, kw_only=True):
    """up/update/progress."""

    serial: Serial
    stage: Stage
    detail: Annotated[str, Meta(max_length=MOST_DETAIL)] = ""
    shadow: Shadow | None = None


def chunk_kind(parcel: Parcel, offset: int) -> str:
    """What follows `down/` in a chunk's topic; its payload is the bytes."""
    return f"{CHUNK}/{parcel.packed_sha256[:12]}/{offset}"
