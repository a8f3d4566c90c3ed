"""Floors under the shipped models, on real photos. The figures themselves are in docs/models.md."""

import numpy as np
import pytest

from leafwatch import load_model
from leafwatch.batch import run_all
from leafwatch.bundle import find_bundle
from leafwatch.photos import find_photos


def diagnoses(model, folder):
    photos = find_photos(folder)
    return photos, list(run_all(find_bundle(model), lambda m, photo: m.diagnose(photo), photos))


def test_mango_names_its_test_photos(data):
    photos, found = diagnoses("mango", data / "mango/test")
    truth = np.array([photo.parent.name for photo in photos])
    right = truth == np.array([diagnosis.label or "" for diagnosis in found])
    assert np.mean([right[truth == label].mean() for label in set(truth)]) >= 0.95


@pytest.mark.parametrize("model", ["any", "mango"])
def test_things_that_are_no_leaf_hardly_ever_get_a_verdict(model, data):
    _, found = diagnoses(model, data / "not-a-leaf/test")
    assert sum(diagnosis.status.is_verdict for diagnosis in found) <= 1


def test_a_distant_tree_is_never_healthy_or_diseased(data):
    _, found = diagnoses("apple", data / "canopy/test")
    assert {diagnosis.status for diagnosis in found} == {"unusable"}


def test_twigs_in_a_real_canopy_are_not_reported_as_weevil_damage(data):
    diagnosis = load_model("mango").diagnose(data / "canopy/mango-12mp.jpg")
    assert len(diagnosis.regions) > 50
    assert not any(
        r.status == "diseased" and r.label == "cutting_weevil" for r in diagnosis.regions
    )
