"""Drawn photos, and tiny models that tell their classes apart."""

import numpy as np
import pytest
import torch
from torch import nn

from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg, encode_png, resize
from tests.converter.convert.models import LABELS, SIDE, Classifier, export_onnx


@pytest.fixture(scope="session")
def drawings():
    return [
        (label, draw_leaf(seed + 50 * place, label, 1, side=224))
        for place, label in enumerate(LABELS)
        for seed in range(12)
    ]


@pytest.fixture(scope="session")
def photos(drawings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    (folder / "masks").mkdir()
    for number, (label, drawing) in enumerate(drawings):
        (folder / label).mkdir(exist_ok=True)
        (folder / label / f"{number}.jpg").write_bytes(encode_jpeg(drawing.pixels, 95))
        (folder / "masks" / f"{number}.png").write_bytes(encode_png(drawing.mask))
    return folder


def trained(network, drawings, targets, weights=None):
    """On pixels from 0 to 1."""
    pixels = np.stack([resize(drawing.pixels, SIDE, SIDE) for _, drawing in drawings])
    inputs = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(80):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs), targets, weights).backward()
        optimiser.step()
    torch.optim.swa_utils.update_bn([inputs], network)
    return network.eval()


@pytest.fixture(scope="session")
def classifier(drawings):
    torch.manual_seed(0)
    return trained(Classifier(), drawings, torch.tensor([LABELS.index(n) for n, _ in drawings]))


@pytest.fixture(scope="session")
def segmenter(drawings):
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 3, 1), nn.Upsample(scale_factor=2, mode="bilinear")),
    )
    masks = np.stack([drawing.mask[::2, ::2] for _, drawing in drawings])
    return trained(network, drawings, torch.from_numpy(masks).long(), torch.tensor([1.0, 2, 20]))


@pytest.fixture(scope="session")
def onnx_file(classifier, tmp_path_factory):
    return export_onnx(classifier, tmp_path_factory.mktemp("onnx") / "model.onnx")
