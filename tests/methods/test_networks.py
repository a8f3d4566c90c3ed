"""The networks' layers against the papers, and loading weights as their publishers save them."""

from collections import Counter

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from leafwatch.errors import LeafwatchError
from leafwatch_converter.methods.networks.alexnet import AlexNet
from leafwatch_converter.methods.networks.frcnnet import FrCNnet
from leafwatch_converter.methods.networks.sidnet import SidNet
from leafwatch_converter.methods.networks.weights import pretrained_alexnet, pretrained_darknet


def kinds(network):
    return Counter(type(layer).__name__ for layer in network.modules())


def test_alexnet_has_the_well_known_number_of_parameters():
    with torch.device("meta"):
        assert sum(p.numel() for p in AlexNet(1000, 227).parameters()) == 62_378_344
        for side in (63, 94, 95, 127, 200):
            assert AlexNet(3, side)(torch.empty(1, 3, side, side)).shape == (1, 3)


def test_sidnet_has_the_papers_layers():
    found = kinds(SidNet(2))
    wanted = {"Conv2d": 8, "ReLU": 10, "BatchNorm2d": 4, "MaxPool2d": 2, "_Shortcut": 3}
    wanted |= {"Dropout": 1, "Linear": 1, "AdaptiveAvgPool2d": 1}
    assert {kind: found[kind] for kind in wanted} == wanted
    assert sum(wanted.values()) + len(["input", "softmax", "output"]) == 33


def test_frcnnet_is_one_chain_that_ends_at_full_resolution():
    network = FrCNnet()
    assert kinds(network)["ConvTranspose2d"] == kinds(network)["MaxPool2d"]
    assert network(torch.zeros(1, 3, 32, 48)).shape == (1, 2, 32, 48)


@torch.no_grad()
def test_torchvisions_alexnet_file_gives_torchvisions_features(tmp_path):
    theirs, picture = torchvision.models.alexnet().eval(), torch.randn(1, 3, 227, 227)
    torch.save(theirs.state_dict(), tmp_path / "alexnet.pth")
    ours, origin = pretrained_alexnet(str(tmp_path / "alexnet.pth"))
    del theirs.classifier[-1]
    assert torch.allclose(ours.eval()(picture), theirs(picture), atol=1e-5)
    assert origin == "the weights in alexnet.pth"


@torch.no_grad()
def test_timms_darknet_file_gives_its_1024_features(tmp_path):
    theirs, picture = timm.create_model("darknet53").eval(), torch.randn(1, 3, 64, 64)
    save_file(theirs.state_dict(), tmp_path / "model.safetensors")
    found = pretrained_darknet(str(tmp_path / "model.safetensors"))[0].eval()(picture)
    assert found.shape == (1, 1024)
    assert torch.equal(found, theirs.forward_features(picture).mean(dim=(2, 3)))


def test_weights_that_cannot_be_used_are_refused_with_the_cause(tmp_path):
    (tmp_path / "notes.pth").write_text("not weights")
    torch.save({"other": torch.zeros(1)}, tmp_path / "other.pth")
    for name, cause in {
        "absent.pth": "no such file",
        "notes.pth": "notes.pth",
        "other.pth": "lacks the tensor 'features.0.weight'",
    }.items():
        with pytest.raises(LeafwatchError, match=cause):
            pretrained_alexnet(str(tmp_path / name))
