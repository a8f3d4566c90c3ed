import contextlib
import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafwatch.bundle import Bundle, built_in_names, find_bundle
from leafwatch.bundle.known_answer import check_known_answer
from leafwatch.bundle.manifest import decode_manifest
from leafwatch.errors import BundleError
from leafwatch.pipeline.network import decode_matrix, encode_matrix

DEMO = find_bundle("demo")
FIELDS = json.loads(DEMO.raw_manifest)
seeded = settings(derandomize=True, deadline=None, database=None)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def edited(**fields):
    return json.dumps(FIELDS | fields).encode()


@pytest.mark.parametrize("name", ["any", "mango", "apple", "guava", "pomegranate-fruit", "demo"])
def test_each_built_in_model_is_small_carded_and_passes_its_known_answer(name):
    bundle = find_bundle(name)
    check_known_answer(bundle)
    assert len(bundle.to_bytes()) <= 3_000_000
    card = bundle.manifest.card
    assert card.terms and card.credits and card.blind_spots
    assert bool(card.measured) == (name != "demo")


def test_the_default_model_rests_on_open_licences_alone():
    licences = " ".join(credit.licence for credit in find_bundle("any").manifest.card.credits)
    assert "NC" not in licences and "unconfirmed" not in licences


def test_a_bundle_keeps_its_id_through_a_file_and_without_its_examples(tmp_path):
    DEMO.write(tmp_path / "copy")
    assert find_bundle(tmp_path / "copy").parts == DEMO.parts
    for_node = Bundle(
        DEMO.raw_manifest, {role: DEMO.part(role) for role in DEMO.manifest.node_parts}
    )
    assert Bundle.read(for_node.to_bytes()).id == DEMO.id


def test_a_part_that_does_not_match_its_hash_is_refused():
    with pytest.raises(BundleError, match="'head' is damaged"):
        Bundle(DEMO.raw_manifest, DEMO.parts | {"head": DEMO.part("head")[::-1]})


def test_a_cut_off_file_is_refused():
    with pytest.raises(BundleError, match="not a whole Leafwatch bundle"):
        Bundle.read(DEMO.to_bytes()[:100_000])


def test_an_unknown_name_lists_the_built_in_ones():
    with pytest.raises(BundleError, match=", ".join(built_in_names())):
        find_bundle("mangoe")


@pytest.mark.parametrize("fields", [{"format": 2}, {"needs": "0.10"}])
def test_a_bundle_from_the_future_says_to_upgrade(fields):
    with pytest.raises(BundleError, match="upgrade Leafwatch"):
        decode_manifest(edited(**fields))


def test_a_head_with_its_classes_swapped_fails_the_known_answer(demo):
    head = decode_matrix(DEMO.part("head"), demo.network.feature_count)
    with pytest.raises(BundleError, match="class probabilities"):
        check_known_answer(DEMO.changed({"head": encode_matrix(np.roll(head, 1, axis=0))}))


def test_wrong_preprocessing_fails_the_known_answer():
    with pytest.raises(BundleError, match="features"):
        check_known_answer(
            DEMO.changed(input=msgspec.structs.replace(DEMO.manifest.input, channels="bgr"))
        )


@seeded
@given(st.sampled_from(sorted(FIELDS)), anything)
def test_any_edit_of_a_manifest_is_read_back_whole_or_refused(field, value):
    with contextlib.suppress(BundleError):
        manifest = decode_manifest(edited(**{field: value}))
        assert decode_manifest(msgspec.json.encode(manifest)) == manifest


@seeded
@given(st.text().map("new_{}".format), st.integers() | st.text())
def test_unknown_manifest_fields_are_ignored(field, value):
    assert decode_manifest(edited(**{field: value})) == DEMO.manifest
