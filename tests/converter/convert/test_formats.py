"""Each format opens with its labels and preprocessing, and translates to the same function."""

import json
import zipfile

import joblib
import numpy as np
import onnx
import pytest
import timm
import torch
from onnx import helper, numpy_helper
from sklearn.linear_model import LogisticRegression
from torch import nn

from leafwatch import LeafwatchError
from leafwatch.pipeline.tflite import Graph
from leafwatch_converter.importing.formats import open_model
from leafwatch_converter.importing.labels import mask_channels, parse_labels, stated_labels
from leafwatch_converter.importing.options import NORMALISATIONS, Options
from leafwatch_converter.tflite.quantizing import to_int8
from tests.converter.convert.models import LABELS, SIDE, export_onnx

PICTURE = np.random.default_rng(0).random((SIDE, SIDE, 3), np.float32)


def assert_translates(source, picture=PICTURE):
    found = Graph(source.lower()).run(picture)[0]
    assert found == pytest.approx(source.run(picture), abs=1e-4)


class Modern(nn.Module):
    """Channels last, with shape arithmetic and operators whose form changed after opset 17."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3)

    def forward(self, pictures):
        left, right = nn.functional.gelu(self.stem(pictures.permute(0, 3, 1, 2))).chunk(2, 1)
        grown = nn.functional.interpolate(left[:, :, ::2, ::2], right.shape[2:], mode="bilinear")
        padded = nn.functional.pad(nn.functional.mish(grown + right), (1, 0, 2, 0))
        return padded.mean((2, 3), keepdim=True).view(pictures.size(0), -1).softmax(1)


def test_onnx_with_channels_last_a_new_opset_and_external_data(tmp_path):
    file = export_onnx(Modern(), tmp_path / "model.onnx", (1, SIDE, SIDE, 3))
    onnx.save(onnx.load(file), file, save_as_external_data=True, location="w", size_threshold=200)
    assert_translates(open_model(file, Options()))


def test_onnx_that_takes_bytes_of_any_size_and_pads_by_itself(tmp_path):
    weights = np.random.default_rng(0).normal(0, 0.01, (2, 3, 4, 4)).astype(np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["photo"], ["real"], to=onnx.TensorProto.FLOAT),
            helper.make_node(
                "Conv", ["real", "w"], ["maps"], auto_pad="SAME_UPPER", strides=[3, 3]
            ),
            helper.make_node("GlobalAveragePool", ["maps"], ["scores"]),
        ],
        "bytes",
        [helper.make_tensor_value_info("photo", onnx.TensorProto.UINT8, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    onnx.save(model, tmp_path / "model.onnx")
    source = open_model(tmp_path / "model.onnx", Options(size=SIDE))
    assert source.normalisation == NORMALISATIONS["none"]
    assert_translates(source, np.rint(PICTURE * 255))


def test_ultralytics_metadata_gives_labels_and_preprocessing(onnx_file, tmp_path):
    model = onnx.load(onnx_file)
    names = "{0: 'healthy', 1: 'leaf_spot'}"
    helper.set_model_props(model, {"author": "Ultralytics", "names": names})
    onnx.save(model, tmp_path / "best.ONNX")
    source = open_model(tmp_path / "best.ONNX", Options())
    assert (source.labels, source.centre_crop) == (LABELS, 1)
    assert source.normalisation == NORMALISATIONS["unit"]


def test_a_timm_name_takes_its_class_count_from_a_checkpoint(tmp_path):
    network = timm.create_model("test_resnet", num_classes=2).eval()
    state = {f"module.{key}": value for key, value in network.state_dict().items()}
    torch.save({"state_dict": state, "epoch": 3}, tmp_path / "last.pth")
    card = {"architecture": "test_resnet", "label_names": LABELS}
    (tmp_path / "config.json").write_text(json.dumps(card))
    source = open_model("test_resnet", Options(weights=tmp_path / "last.pth", size=SIDE))

    expected = network(torch.from_numpy(PICTURE).permute(2, 0, 1)[None])[0].detach().numpy()
    assert source.run(PICTURE) == pytest.approx(expected, abs=1e-5)
    assert (source.labels, source.centre_crop) == (LABELS, network.pretrained_cfg["crop_pct"])
    with pytest.raises(LeafwatchError, match="does not hold the weights of test_efficientnet"):
        open_model("test_efficientnet", Options(weights=tmp_path / "last.pth"))


def test_a_pickled_head_loads_with_the_flag(tmp_path):
    joblib.dump(LogisticRegression().fit(np.eye(2), LABELS), tmp_path / "head.joblib")
    assert open_model(tmp_path / "head.joblib", Options(allow_pickle=True)).labels == LABELS


def test_tflite_files_float_int8_and_dynamic_range(onnx_file, tmp_path):
    from ai_edge_quantizer import quantizer, recipe

    file, content = tmp_path / "model.tflite", open_model(onnx_file, Options()).lower()
    file.write_bytes(content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "\n".join(LABELS))
    source = open_model(file, Options())
    assert (source.labels, source.quantized) == (LABELS, False)

    file.write_bytes(to_int8(content, [PICTURE[None]]))
    assert open_model(file, Options()).quantized

    dynamic = quantizer.Quantizer(bytearray(content), recipe.dynamic_wi8_afp32()).quantize()
    file.write_bytes(dynamic.quantized_model)
    with pytest.raises(LeafwatchError, match="dynamic-range"):
        open_model(file, Options())


@pytest.mark.parametrize(
    "text",
    [
        "healthy\nकाला धब्बा",
        "\ufeffhealthy\r\n\r\n काला धब्बा \r\n",
        'Label;\n"healthy";\nकाला धब्बा;\n;\n',
        "# my classes\n1 काला धब्बा\n0 healthy\n",
    ],
)
def test_label_files_as_people_save_them(text):
    assert parse_labels(text.encode(), "labels.txt") == ["healthy", "काला धब्बा"]


def test_labels_may_rename_a_models_classes_but_not_reorder_them():
    assert stated_labels(["sano", "roya"], LABELS)[0] == ["sano", "roya"]
    with pytest.raises(LeafwatchError, match="another order"):
        stated_labels(LABELS[::-1], LABELS)


def test_a_label_file_in_another_encoding_is_named():
    with pytest.raises(LeafwatchError, match=r"labels\.txt is not UTF-8"):
        parse_labels("healthy\nscab".encode("utf-16"), "labels.txt")


@pytest.mark.parametrize(
    ("names", "channels"),
    [
        (["Leaf", "Lesion"], (1, 0)),
        (["rust", "_background_", "leaf"], (0, 2)),
        (["spot"], (0, None)),
    ],
)
def test_a_segmenters_channels_are_found_by_name(names, channels):
    assert mask_channels((names, "labels.txt"), len(names)) == channels
