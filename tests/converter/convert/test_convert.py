"""Whole conversions, from a model's file to a bundle that diagnoses."""

import copy

import numpy as np
import onnx
import pytest
import skops.io
import torch
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from leafwatch import LeafwatchError, load_model
from leafwatch.bundle import Bundle, find_bundle
from leafwatch.bundle.known_answer import check_known_answer
from leafwatch.cli import main
from leafwatch.drawn import draw_leaf
from leafwatch_converter import convert
from leafwatch_converter.tflite.draft import Draft
from tests.converter.convert.models import LABELS, SIDE, export_onnx


def test_an_onnx_classifier_becomes_a_bundle_that_diagnoses(onnx_file, photos, tmp_path, capfd):
    (tmp_path / "labels.txt").write_text("Healthy\nLeaf spot\n")
    out = tmp_path / "new" / "spots.leafwatch"
    options = ["--labels", tmp_path / "labels.txt", "--photos", photos, "--out", out]
    capfd.readouterr()
    assert main(["convert", str(onnx_file), *map(str, options)]) == 0

    printed, logged = capfd.readouterr()
    assert not logged
    assert len(printed.splitlines()) < 35
    assert "unit was chosen by trial" in printed
    assert "12 other photos and 188 augmented views" in printed
    bundle = Bundle.read(out)
    check_known_answer(bundle)
    assert bundle.manifest.labels == ("Healthy", "Leaf spot")
    assert bundle.manifest.classifier.input.deviation == (255, 255, 255)
    assert not {"head", "examples"} & set(bundle.parts)
    assert bundle.manifest.card.credits == find_bundle("any").manifest.card.credits
    model = load_model(out)
    labels = [model.diagnose(path).label for path in (photos / "leaf_spot").iterdir()]
    assert labels.count("Leaf spot") >= 10
    assert model.diagnose(np.zeros((200, 200, 3), np.uint8)).status == "unusable"


def test_a_module_that_plain_int8_destroys_is_rescued(classifier, photos, tmp_path):
    loud = copy.deepcopy(classifier)
    with torch.no_grad():  # the same function, with one channel that drowns the rest
        loud[1].weight[0] *= 300
        loud[1].bias[0] *= 300
        loud[4].weight[:, 0] /= 300
    report = convert(loud, photos, tmp_path / "out", size=SIDE, normalize="unit")

    assert report.attempts[0].method == "plain int8"
    assert report.attempts[0].comparison.agreement < 90
    assert report.comparison.agreement >= 98
    assert report.comparison.source_score - report.comparison.score <= 1
    assert list(report.comparison.recalls) == LABELS
    assert "rejected: agreement is" in str(report)
    assert "alphabetical order" in str(report)


def test_a_segmenter_gives_the_masks_and_the_base_keeps_its_classes(segmenter, photos, tmp_path):
    file = export_onnx(segmenter, tmp_path / "unet.onnx")
    report = convert(file, photos, tmp_path / "out", normalize="unit", base="demo")

    assert report.comparison.agreement >= 98
    assert report.comparison.score > 10
    assert report.off_xnnpack == {}
    assert report.manifest.labels == find_bundle("demo").manifest.labels
    drawing = draw_leaf(7, "leaf_spot", 1, side=224)
    own, built_in = (
        load_model(name).examine(drawing.pixels) for name in (tmp_path / "out", "demo")
    )
    assert own.diagnosis.label == built_in.diagnosis.label
    assert own.diagnosis.severity_percent > 1
    assert (own.mask() != built_in.mask()).any()


def test_a_head_fitted_on_exported_features_agrees_on_every_photo(photos, tmp_path):
    assert main(["features", str(photos), "--out", str(tmp_path / "features.npz")]) == 0
    table = np.load(tmp_path / "features.npz")
    head = make_pipeline(StandardScaler(), PCA(4), KNeighborsClassifier(3))
    skops.io.dump(head.fit(table["features"], table["labels"]), tmp_path / "head.skops")
    report = convert(tmp_path / "head.skops", photos, tmp_path / "out")

    assert (report.method, report.comparison.agreement) == ("float32", 100)
    model = load_model(tmp_path / "out")
    found = [model.judge.read(model.leaf_view(file)).probabilities for file in table["files"]]
    assert found == pytest.approx(head.predict_proba(table["features"]), abs=1e-5)


def test_an_exported_program_as_float16_with_a_doubtful_normalisation(classifier, photos, tmp_path):
    program = torch.export.export(
        classifier, (torch.zeros(2, 3, SIDE, SIDE),), dynamic_shapes=({0: torch.export.Dim.AUTO},)
    )
    torch.export.save(program, tmp_path / "model.pt2")
    report = convert(
        tmp_path / "model.pt2", photos, tmp_path / "out", normalize="none", precision="float16"
    )

    assert [attempt.method for attempt in report.attempts] == ["float16"]
    assert any(note.startswith("Check --normalize") for note in report.notes)
    draft = Draft(Bundle.read(tmp_path / "out").part("classifier"))
    assert "float16" in {draft.type(operator.inputs[0]) for operator in draft.operators}


def test_a_translation_that_changes_the_answers_writes_nothing(segmenter, photos, tmp_path):
    model = onnx.load(export_onnx(segmenter, tmp_path / "unet.onnx"))
    (resize,) = (node for node in model.graph.node if node.op_type == "Resize")
    (mode,) = (given for given in resize.attribute if given.name.startswith("coordinate"))
    mode.s = b"asymmetric"  # onnx2torch takes this for half_pixel, and says nothing
    onnx.save(model, tmp_path / "unet.onnx")
    (tmp_path / "out").write_text("the old bundle")

    with pytest.raises(LeafwatchError, match=r"(?s)no bundle was written.*float16.*not compute"):
        convert(tmp_path / "unet.onnx", photos, tmp_path / "out", normalize="unit")
    assert (tmp_path / "out").read_text() == "the old bundle"
