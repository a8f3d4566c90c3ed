"""Imported models' outputs, in each of their usual forms, mean the same to the pipeline."""

import numpy as np
import pytest

from leafwatch.bundle.manifest import PictureClassifier, Preprocessing, Segmenter
from leafwatch.pipeline.masks import Masks
from leafwatch.pipeline.network import softmax
from leafwatch.pipeline.readers import masks_from, probabilities_from
from leafwatch_converter.verification.comparison import compare_masks

INPUT = Preprocessing(width=8, height=8)
MARKS = np.zeros((8, 8), np.uint8)
MARKS[:, 4:], MARKS[:2, 6:] = 1, 2
LEAF, LESION = (np.where(mark <= MARKS, 5, -5).astype(np.float32) for mark in (1, 2))
COMPETING = np.eye(3, dtype=np.float32)[MARKS] * 5


@pytest.mark.parametrize(
    ("maps", "lesion", "leaf", "output"),
    [
        (COMPETING, 2, 1, "logits"),
        (softmax(COMPETING).transpose(2, 0, 1), 2, 1, "probabilities"),
        (np.dstack([LEAF, LESION]), 1, 0, "logits"),
        (np.dstack([LEAF, LESION]) / 20 + 0.5, 1, 0, "probabilities"),
        (np.dstack([-LESION, LESION]) + 9, 1, None, "logits"),
        (LESION, 0, None, "logits"),
    ],
)
def test_masks(maps, lesion, leaf, output):
    kind = Segmenter(input=INPUT, lesion_channel=lesion, leaf_channel=leaf, output=output)
    built_in = Masks(LEAF[::2, ::2], -np.abs(LEAF[::2, ::2]))
    assert (masks_from(maps, kind, built_in).at_size(8, 8) == MARKS).all()


@pytest.mark.parametrize(
    ("scores", "output"),
    [
        (np.log([2, 6]), "logits"),
        (np.log([3]), "logits"),
        ([0.25, 0.75], "probabilities"),
        ([0.75], "probabilities"),
    ],
)
def test_class_probabilities(scores, output):
    found = probabilities_from(np.array(scores, np.float32), PictureClassifier(INPUT, output))
    assert found == pytest.approx([0.25, 0.75])


def test_losing_small_lesions_fails_although_nearly_every_pixel_agrees():
    spotted = np.ones((20, 20), np.uint8)
    spotted[0, :2] = 2
    comparison = compare_masks([spotted], [np.ones_like(spotted)], [])
    assert comparison.agreement > 99
    assert comparison.faults(98, 1) == ["lesion area differs by 100.0%"]
