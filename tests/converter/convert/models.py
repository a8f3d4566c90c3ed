"""The networks that the converter's tests share."""

import warnings

import torch
from torch import nn

LABELS = ["healthy", "leaf_spot"]
SIDE = 56


class Classifier(nn.Sequential):
    """With the two operators that XNNPACK lacks in int8: a padded max-pool and hard-swish."""

    def __init__(self):
        super().__init__(
            *(nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.BatchNorm2d(8), nn.ReLU()),
            nn.MaxPool2d(3, stride=2, padding=1),
            *(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8), nn.Hardswish()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, len(LABELS))),
        )


def export_onnx(network, file, shape=(1, 3, SIDE, SIDE), opset=20):
    """With a dynamic batch."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(shape),),
            file,
            dynamo=False,
            opset_version=opset,
            input_names=["photo"],
            dynamic_axes={"photo": {0: "batch"}},
        )
    return file
