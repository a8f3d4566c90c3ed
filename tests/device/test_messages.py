"""Seeded properties of the wire format."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafwatch import messages
from leafwatch.diagnosis import Diagnosis, Region, Status
from leafwatch.messages import Command, Diagnoses, Heartbeat, MessageError, Receipt, Record
from leafwatch_device.uplink.courier import probe_payload

seeded = settings(max_examples=80, deadline=None, derandomize=True, database=None)
ids = st.binary(min_size=16, max_size=16).map(bytes.hex)
words = st.none() | st.text(max_size=20)
verdicts = {"status": st.sampled_from(Status), "label": words, "confidence": st.floats(0, 1)}
regions = st.builds(Region, box=st.tuples(*[st.integers(0, 9999)] * 4), **verdicts)
records = st.builds(
    Record,
    id=ids,
    taken_at=st.floats(0, 2**32),
    clock=st.sampled_from(["good", "repaired", "doubtful"]),
    model=st.text(max_size=20),
    model_id=ids,
    diagnosis=st.builds(Diagnosis, regions=st.lists(regions, max_size=3).map(tuple), **verdicts),
    source=words,
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
anything = scalars | st.lists(scalars, max_size=3) | st.dictionaries(st.text(max_size=4), scalars)


@seeded
@given(records, anything)
def test_a_record_is_plain_json_and_survives_fields_from_a_later_release(record, extra):
    later = {**json.loads(messages.encode(record)), "added_later": repr(extra)}
    assert messages.decode(json.dumps(later).encode(), Record) == record


@seeded
@given(st.sampled_from([Command, Diagnoses, Heartbeat, Receipt, Record]), st.data())
def test_a_malformed_payload_raises_nothing_but_a_message_error(kind, data):
    fields = st.dictionaries(st.sampled_from(kind.__struct_fields__), anything)
    payload = data.draw(st.binary() | fields.map(lambda found: json.dumps(found).encode()))
    with suppress(MessageError):
        assert isinstance(messages.decode(payload, kind), kind)


def test_a_later_version_is_refused_by_name():
    with pytest.raises(MessageError, match="version 2"):
        messages.decode(b'{"v":2,"stored":[]}', Receipt)


def test_a_probe_reads_as_an_empty_batch_and_never_repeats():
    assert messages.decode(probe_payload(), Diagnoses).records == []
    assert probe_payload() != probe_payload()
