"""Each bad input gives one message that names its cause, and no bundle."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import skops.io
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from leafwatch import LeafwatchError
from leafwatch.cli import main
from leafwatch.photos import encode_jpeg
from leafwatch_converter import convert
from leafwatch_converter.tflite.estimators import estimator_to_tflite
from tests.converter.convert.models import LABELS, SIDE, Classifier, export_onnx

HEAD = LogisticRegression().fit(np.eye(2), LABELS)


@pytest.fixture
def refusal(photos, tmp_path, capfd):
    def run(model, *options, photos=photos):
        capfd.readouterr()
        words = ["convert", model, "--photos", photos, "--out", tmp_path / "out", *options]
        assert main(list(map(str, words))) == 1
        printed, message = capfd.readouterr()
        assert not printed and not (tmp_path / "out").exists()
        assert len(message.splitlines()) == 1
        return message

    return run


@pytest.mark.parametrize(("domain", "kind"), [("", "Hardmax"), ("com.example", "Sharpen")])
def test_an_unsupported_onnx_operator(refusal, onnx_file, tmp_path, domain, kind):
    model = onnx.load(onnx_file)
    (node,) = (node for node in model.graph.node if node.op_type == "HardSwish")
    node.domain, node.op_type = domain, kind
    onnx.save(model, tmp_path / "odd.onnx")
    message = refusal(tmp_path / "odd.onnx")
    assert "unsupported operator" in message and kind in message


def test_an_unsupported_torch_operator(photos, tmp_path):
    class Odd(Classifier):
        def forward(self, pictures):
            return torch.special.bessel_j0(super().forward(pictures))

    with pytest.raises(LeafwatchError, match=r"unsupported operator \S*bessel_j0"):
        convert(Odd(), photos, tmp_path / "out", size=SIDE)


@pytest.mark.parametrize("suffix", [".onnx", ".pt2", ".tflite", ".skops"])
def test_a_cut_off_file(refusal, onnx_file, tmp_path, suffix):
    file = tmp_path / f"model{suffix}"
    if suffix == ".pt2":
        torch.export.save(torch.export.export(nn.ReLU(), (torch.zeros(1),)), file)
    else:
        makers = {
            ".onnx": onnx_file.read_bytes,
            ".tflite": lambda: estimator_to_tflite(HEAD),
            ".skops": lambda: skops.io.dumps(HEAD),
        }
        file.write_bytes(makers[suffix]())
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert f"{file} is cut off" in refusal(file)


def test_missing_external_weights(refusal, onnx_file, tmp_path):
    file = tmp_path / "model.onnx"
    onnx.save(
        onnx.load(onnx_file), file, save_as_external_data=True, location="w", size_threshold=0
    )
    (tmp_path / "w").unlink()
    assert "weights file that belongs beside" in refusal(file)


def test_a_wrong_label_count(refusal, onnx_file, tmp_path):
    (tmp_path / "labels.txt").write_text("healthy\nrust\nscab\n")
    message = refusal(onnx_file, "--labels", tmp_path / "labels.txt")
    assert "the model has 2 classes" in message and "labels.txt names 3" in message


def test_no_healthy_class(refusal, onnx_file, tmp_path):
    (tmp_path / "labels.txt").write_text("sano\nroya\n")
    assert "--healthy" in refusal(onnx_file, "--labels", tmp_path / "labels.txt")


def test_a_wrong_input_shape(refusal, onnx_file, tmp_path):
    grey = export_onnx(nn.Conv2d(1, 2, 28), tmp_path / "grey.onnx", (1, 1, 28, 28))
    assert "? x 1 x 28 x 28, which is no colour picture" in refusal(grey)
    assert "but --size is 64x64" in refusal(onnx_file, "--size", "64")


def test_a_module_that_does_not_take_the_size(photos, tmp_path):
    with pytest.raises(LeafwatchError, match=r"input of shape \(1, 3, 224, 224\).*--size"):
        convert(nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 2)), photos, tmp_path / "out")


def test_a_program_exported_while_training(photos, tmp_path):
    program = torch.export.export(Classifier(), (torch.zeros(1, 3, SIDE, SIDE),))
    with pytest.raises(LeafwatchError, match="training mode"):
        convert(program, photos, tmp_path / "out")


def test_a_head_fitted_on_other_features(refusal, tmp_path):
    skops.io.dump(HEAD, tmp_path / "head.skops")
    assert "takes 2 features" in refusal(tmp_path / "head.skops")


def test_too_few_photos(refusal, onnx_file, photos, tmp_path):
    for label in LABELS:
        (tmp_path / "few" / label).mkdir(parents=True)
        shutil.copy(next((photos / label).iterdir()), tmp_path / "few" / label)
    assert "too few photos: 2" in refusal(onnx_file, photos=tmp_path / "few")


@pytest.mark.parametrize("blank", [False, True])
def test_photos_that_are_all_alike(refusal, onnx_file, drawings, tmp_path, blank):
    for number in range(20):
        pixels = drawings[0][1].pixels // 2 * (not blank) + np.uint8(5 * number)
        folder = tmp_path / "alike" / LABELS[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(encode_jpeg(pixels))
    assert "too alike" in refusal(onnx_file, photos=tmp_path / "alike")


def test_no_normalisation_and_no_labelled_photos_to_find_it(refusal, onnx_file, photos, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    options = "--labels", tmp_path / "labels.txt"
    assert "give --normalize" in refusal(onnx_file, *options, photos=photos / "healthy")


class Marker:
    """Leaves a file behind if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_not_loaded_without_the_flag(refusal, tmp_path):
    marker = Marker(tmp_path / "loaded")
    (tmp_path / "head.pkl").write_bytes(pickle.dumps(marker))
    torch.save({"state_dict": marker}, tmp_path / "weights.pth")
    program = torch.export.export(nn.ReLU(), (torch.zeros(1),))
    program.example_inputs = ((marker,), {})
    torch.export.save(program, tmp_path / "model.pt2")
    skops.io.dump(make_pipeline(FunctionTransformer(print), HEAD), tmp_path / "head.skops")

    for name in ("head.pkl", "weights.pth", "model.pt2", "head.skops"):
        assert "--allow-pickle" in refusal(tmp_path / name)
    assert "--allow-pickle" in refusal("resnet18", "--weights", tmp_path / "weights.pth")
    assert not marker.path.exists()


def test_the_model_is_not_overwritten(onnx_file, photos):
    with pytest.raises(LeafwatchError, match="would overwrite"):
        convert(onnx_file, photos, onnx_file)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--min-agreement 101", "--min-agreement"),
        ("--max-drop nan", "--max-drop"),
        ("--mean 0 0 0", "both --mean and --deviation"),
        ("--mean 0 0 0 --deviation 1 0 1", "above 0"),
    ],
)
def test_a_senseless_option(refusal, onnx_file, options, named):
    assert named in refusal(onnx_file, *options.split())
