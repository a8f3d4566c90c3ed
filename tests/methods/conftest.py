"""Small folders of drawn leaves, and small stand-ins for the large weights files."""

import pytest

from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg, encode_png


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """Ten healthy and ten blighted leaves, with their masks."""
    folder = tmp_path_factory.mktemp("leaves")
    for seed in range(20):
        label = ("healthy", "blight")[seed % 2]
        drawing = draw_leaf(100 + seed, label, 1, side=256)
        for path, content in {
            folder / label / f"{seed}.jpg": encode_jpeg(drawing.pixels),
            folder / "masks" / label / f"{seed}.png": encode_png(drawing.mask),
        }.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return folder


@pytest.fixture(scope="session")
def narrow_alexnet(tmp_path_factory):
    """A weights file with torchvision's layer names and few filters, which converts quickly."""
    import torch

    from leafwatch_converter.methods.networks.alexnet import AlexNet

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "narrow.pth"
    torch.save(AlexNet(10, 227, (8, 16, 16, 16, 16, 64)).state_dict(), path)
    return path
