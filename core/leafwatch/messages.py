"""What nodes and the collector say to each other. Readers ignore fields that they do not know."""

import hashlib
import secrets
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from leafwatch.diagnosis import Diagnosis
from leafwatch.errors import LeafwatchError

VERSION = 1
MAX_MESSAGE_BYTES = 256 * 1024
PICTURE_CHUNK_BYTES = 16 * 1024

RecordId = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
Seconds = Annotated[float, Meta(ge=0, lt=2**33)]
"""Since 1970, in UTC."""
PictureKind = Literal["crop", "mask", "full"]
"""A region's unpainted JPEG, its 0/1/2 PNG mask, or the whole frame as JPEG."""


class MessageError(LeafwatchError):
    """A payload that is malformed, oversized, or of an unknown version."""


class Message(Struct, frozen=True, kw_only=True):
    v: int = VERSION


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One capture. Its node is the one in the topic, which the broker vouches for."""

    id: RecordId
    """From `new_record_id`."""
    taken_at: Seconds
    clock: Literal["good", "repaired", "doubtful"] = "good"
    model: str
    model_id: str
    diagnosis: Diagnosis
    """With only the regions most worth a look, the most first; the counts cover all."""
    pictured: int | None = None
    """Index of the region whose crop and mask follow, if any do."""
    source: str | None = None
    """The file's name, for a frame that came from a folder."""
    drawn: bool = False


class Diagnoses(Message, frozen=True, kw_only=True):
    """up/diagnoses: records, each kept undecoded so that one bad one spoils no other."""

    records: list[Raw]


class Probe(Diagnoses, frozen=True, kw_only=True):
    """up/diagnoses with no records: its receipt proves the round trip and tells the time."""

    nonce: str


class Receipt(Message, frozen=True, kw_only=True):
    """down/receipt: the messages with these digests are on the collector's disk."""

    stored: list[str]
    now: Seconds | None = None
    """The collector's time, by which a node without a good clock repairs its own."""


class Heartbeat(Message, frozen=True, kw_only=True):
    """up/heartbeat."""

    software: str
    model: str
    model_id: str
    crop: str = ""
    hardware_id: str = ""
    """Differs between two boards, so that a cloned card shows."""
    boot_id: str = ""
    uptime_seconds: int = 0
    next_heartbeat_seconds: int = 3600
    """Silence for much longer than this means trouble."""
    temperature_celsius: float | None = None
    battery_percent: float | None = None
    signal_percent: float | None = None
    disk_free_mb: int | None = None
    backlog: int = 0
    dropped_records: int = 0
    dropped_pictures: int = 0
    month_kb: int = 0
    problems: list[str] = []
    """In words, whatever needs a technician: a hung camera, an outbox set aside."""


class Presence(Message, frozen=True, kw_only=True):
    """up/presence, which is also the node's last will."""

    online: bool


class Capture(Struct, frozen=True, tag="capture"):
    """Take a frame now."""


class SendPicture(Struct, frozen=True, tag="send_picture"):
    record: RecordId


class Resend(Struct, frozen=True, tag="resend"):
    """Send again what was receipted since then: the collector was restored from a backup."""

    since: Seconds


class Configure(Struct, frozen=True, tag="configure"):
    settings: dict[str, Any]
    """Tables and keys as in the node's settings file."""


class Command(Message, frozen=True, kw_only=True):
    """down/command. It may arrive more than once; a node carries out each id once."""

    id: RecordId
    action: Capture | SendPicture | Resend | Configure


class Outcome(Message, frozen=True, kw_only=True):
    """up/outcome."""

    command: RecordId
    ok: bool
    detail: str = ""


class PictureChunk(Struct, frozen=True):
    """The address of a piece of a picture; the payload is the piece's bytes."""

    record: RecordId
    kind: PictureKind
    index: Annotated[int, Meta(ge=0)]
    count: Annotated[int, Meta(ge=1, le=1024)]

    def __post_init__(self) -> None:
        if self.index >= self.count:
            raise ValueError(f"there is no piece {self.index} among {self.count}")

    @property
    def levels(self) -> str:
        """What follows `up/picture/` in the topic."""
        return f"{self.record}/{self.kind}/{self.index}/{self.count}"

    @classmethod
    def from_levels(cls, levels: str) -> "PictureChunk":
        try:
            named = dict(zip(cls.__struct_fields__, levels.split("/"), strict=True))
            return msgspec.convert(named, cls, strict=False)
        except (ValueError, msgspec.ValidationError) as error:
            raise MessageError(f"not a picture's topic: {error}") from error


_Decoded = TypeVar("_Decoded", bound=Struct)


def encode(message: Struct) -> bytes:
    return msgspec.json.encode(message)


def decode(payload: bytes | Raw, kind: type[_Decoded]) -> _Decoded:
    """A message or a record; anything wrong with it raises `MessageError`."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise MessageError(f"{len(payload)} bytes is past the limit of {MAX_MESSAGE_BYTES}")
    try:
        if (
            issubclass(kind, Message)
            and (version := msgspec.json.decode(payload, type=Message).v) != VERSION
        ):
            raise MessageError(f"version {version} is unknown: this release reads {VERSION}")
        return msgspec.json.decode(payload, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MessageError(str(error)) from error


def new_record_id(taken_at: float) -> str:
    """96 random bits make it unique across reboots, wrong clocks and re-flashed cards.

    The minute in front only keeps new ids together in the collector's index.
    """
    return f"{int(taken_at // 60) % 2**32:08x}{secrets.token_hex(12)}"


def digest(topic: str, payload: bytes) -> str:
    """How a receipt names a message: this works for one that could not be read, too."""
    return hashlib.sha256(topic.encode() + b"\0" + payload).hexdigest()[:20]
