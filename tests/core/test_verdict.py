import numpy as np
import pytest

from leafwatch.bundle.manifest import Manifest, Preprocessing
from leafwatch.diagnosis import Region, Status
from leafwatch.pipeline.masks import Masks
from leafwatch.pipeline.network import Reading
from leafwatch.pipeline.verdict import Judged, judge_frame, judge_region

BOX = (0, 0, 10, 10)
MANIFEST = Manifest(
    name="pear",
    crop="pear",
    labels=("well", "scab", "mildew", "rust"),
    healthy="well",
    unmeasured=("mildew",),
    input=Preprocessing(width=8, height=8),
)


def tile(probabilities, *, severity=0, familiar=True, among=40):
    lesion = np.where(np.arange(100) < severity, 5, -5).reshape(10, 10).astype(np.float32)
    masks = Masks(np.full((10, 10), 5, np.float32), lesion)
    return judge_region(BOX, Reading(np.float32(probabilities), masks), MANIFEST, among, familiar)


def judged(probabilities, *, among=1, **evidence):
    return tile(probabilities, among=among, **evidence).region


def among_healthy(odd_one):
    return judge_frame([odd_one, *[tile([1, 0, 0, 0])] * 39], (10, 10), 4)


def frame(**counts):
    labels = {"healthy": "well", "diseased": "scab", "unsure": "scab"}
    regions = [
        Region(
            box=BOX,
            status=Status(status),
            label=labels.get(status),
            reason=None if Status(status).is_verdict else "why",
        )
        for status, count in counts.items()
        for _ in range(count)
    ]
    return judge_frame([Judged(region) for region in regions], (10, 10), 4)


def test_a_healthy_class_beside_a_spotted_mask_is_unsure():
    assert judged([0.99, 0.01, 0, 0]).status == "healthy"
    region = judged([0.99, 0.01, 0, 0], severity=10)
    assert (region.status, region.label) == ("unsure", "well")
    assert "spotted" in region.reason


@pytest.mark.parametrize("probabilities", [[1, 0, 0, 0], [0, 1, 0, 0]])
def test_an_unfamiliar_leaf_gets_no_verdict_however_sure_the_head_is(probabilities):
    assert judged(probabilities, familiar=False).status == "unsure"


@pytest.mark.parametrize(
    "probabilities", [[0.6, 0.4, 0, 0], [0.4, 0.6, 0, 0], [0, 0.34, 0.33, 0.33]]
)
def test_a_close_call_is_unsure_and_keeps_its_likeliest_label(probabilities):
    region = judged(probabilities)
    assert region.status == "unsure"
    assert region.confidence == pytest.approx(max(probabilities))


def test_a_disease_that_the_mask_does_not_see_has_null_severity_not_zero():
    assert judged([0, 1, 0, 0], severity=7).severity_percent == 7
    assert judged([0, 1, 0, 0], severity=0).severity_percent is None
    assert judged([0, 0, 1, 0], severity=7).severity_percent is None


def test_one_tile_among_many_must_be_surer_than_a_lone_leaf():
    assert judged([0.1, 0.9, 0, 0]).status == "diseased"
    assert judged([0.1, 0.9, 0, 0], among=40).status == "unsure"


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ({"healthy": 9, "diseased": 1}, "diseased"),
        ({"healthy": 9, "unsure": 1, "no_leaf": 20}, "healthy"),
        ({"healthy": 3, "unusable": 7}, "unsure"),
        ({"healthy": 3, "unsure": 7}, "unsure"),
        ({"healthy": 1, "no_leaf": 60}, "unsure"),
        ({"unusable": 7, "no_leaf": 3}, "unusable"),
        ({"no_leaf": 5}, "no_leaf"),
    ],
)
def test_a_frame_is_healthy_only_if_enough_of_it_was_judged(counts, status):
    diagnosis = frame(**counts)
    assert diagnosis.status == status
    assert (
        (diagnosis.reason is None)
        == (diagnosis.incidence_percent is not None)
        == Status(status).is_verdict
    )


def test_incidence_counts_only_regions_with_a_verdict():
    assert frame(healthy=3, diseased=1, unsure=6).incidence_percent == 25


@pytest.mark.parametrize(
    "suspect",
    [
        pytest.param(tile([0.01, 0.99, 0, 0]), id="could be chance"),
        pytest.param(tile([0, 0.34, 0.33, 0.33]), id="no one disease stands out"),
        pytest.param(tile([0, 1, 0, 0], severity=30, familiar=False), id="strange and spotted"),
    ],
)
def test_one_suspect_tile_keeps_a_frame_from_being_healthy(suspect):
    diagnosis = among_healthy(suspect)
    assert (diagnosis.status, diagnosis.label) == ("unsure", "scab")
    assert "1 of 40 regions look diseased" in diagnosis.reason


def test_a_strange_tile_without_spots_leaves_a_frame_healthy():
    assert among_healthy(tile([0, 1, 0, 0], familiar=False)).status == "healthy"


def test_a_clearly_spotted_mask_bears_a_suspect_tile_out():
    assert judged([0.01, 0.99, 0, 0], severity=10, among=40).status == "diseased"


def test_a_few_sure_tiles_in_a_frame_that_is_mostly_doubt_raise_no_alarm():
    diagnosis = frame(diseased=3, unsure=17, no_leaf=5)
    assert diagnosis.status == "unsure"
    assert not any(region.status.is_verdict for region in diagnosis.regions)
