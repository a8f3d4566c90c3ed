"""Sort payloads into what the database takes. Nothing here raises on a bad one."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgspec

from leafwatch import messages, topics
from leafwatch.diagnosis import Diagnosis, Region
from leafwatch.messages import (
    Diagnoses,
    Heartbeat,
    MessageError,
    Outcome,
    PictureChunk,
    Presence,
    Record,
)
from leafwatch_server.days import DAY
from leafwatch_server.store.diagnoses import Arrival
from leafwatch_server.store.rejects import Reject

UPDATE = "update"
_MOST_REGIONS = 100_000
_LONGEST_NAME = 200


@dataclass
class Batch:
    arrivals: list[Arrival] = field(default_factory=list)
    chunks: list[tuple[str, PictureChunk, bytes]] = field(default_factory=list)
    heartbeats: dict[str, tuple[Heartbeat, bytes]] = field(default_factory=dict)
    presences: dict[str, bool] = field(default_factory=dict)
    outcomes: list[tuple[str, Outcome]] = field(default_factory=list)
    updates: list[tuple[str, str, bytes]] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    heard: set[str] = field(default_factory=set)
    """Nodes that have shown that they are alive, which a last will does not."""
    receipts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def read(self, topic: str, payload: bytes, *, refusal: str | None = None) -> None:
        """Take a message in; with a `refusal`, only as a reject."""
        node, kind = topics.split(topic)
        if not topics.is_node_name(node):
            self.rejects.append(Reject(topic, payload, "the topic does not name a node"))
            return
        family, _, levels = kind.partition("/")
        if family not in (topics.HEARTBEAT, topics.PRESENCE, topics.OUTCOME, UPDATE):
            self.receipts[node].append(messages.digest(topic, payload))
        try:
            if refusal:
                raise MessageError(refusal)
            if kind == topics.DIAGNOSES:
                self._read_diagnoses(topic, node, payload)
            elif family == topics.PICTURE:
                if len(payload) > messages.MAX_MESSAGE_BYTES:
                    raise MessageError(f"a piece of {len(payload)} bytes is past the limit")
                self.chunks.append((node, PictureChunk.from_levels(levels), payload))
            elif kind == topics.HEARTBEAT:
                beat = messages.decode(payload, Heartbeat)
                if not 0 < beat.next_heartbeat_seconds <= 366 * DAY:
                    raise MessageError("next_heartbeat_seconds is out of range")
                self.heartbeats[node] = beat, payload
            elif kind == topics.PRESENCE:
                self.presences[node] = messages.decode(payload, Presence).online
                return
            elif kind == topics.OUTCOME:
                self.outcomes.append((node, messages.decode(payload, Outcome)))
            elif family == UPDATE:
                self.updates.append((node, kind, payload))
            else:
                raise MessageError(f"this release knows no message of the kind {kind!r}")
            self.heard.add(node)
        except MessageError as error:
            self.rejects.append(Reject(topic, payload, str(error)))

    def _read_diagnoses(self, topic: str, node: str, payload: bytes) -> None:
        problems = []
        for number, raw in enumerate(messages.decode(payload, Diagnoses).records, 1):
            try:
                self.arrivals.append(Arrival(node, _checked(raw), bytes(raw)))
            except MessageError as error:
                problems.append(f"record {number}: {error}")
        if problems:
            self.rejects.append(Reject(topic, payload, "; ".join(problems)))


def _checked(raw: msgspec.Raw) -> Record:
    """The record, unless its numbers would spoil the sums of a whole block."""
    record = messages.decode(raw, Record)
    diagnosis = record.diagnosis
    if not (
        0 <= diagnosis.healthy_regions <= _MOST_REGIONS
        and 0 <= diagnosis.diseased_regions <= _MOST_REGIONS
    ):
        raise MessageError("a count of regions is out of range")
    parts: list[Diagnosis | Region] = [diagnosis, *diagnosis.regions]
    for part in parts:
        if not (0 <= (part.severity_percent or 0) <= 100 and 0 <= (part.confidence or 0) <= 1):
            raise MessageError("a severity or a confidence is out of range")
        if part.label and (len(part.label) > _LONGEST_NAME or "\0" in part.label):
            raise MessageError(f"a label is not text of up to {_LONGEST_NAME} characters")
    if record.pictured is not None and not 0 <= record.pictured < len(diagnosis.regions):
        raise MessageError(f"there is no region {record.pictured} to picture")
    return record
