"""Pretrained AlexNet and DarkNet-53 from their publishers or a file, and named stand-ins."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import timm
from torch import Tensor, nn
from torchvision.models import AlexNet_Weights

from leafwatch.errors import LeafwatchError
from leafwatch.methods.alexnet import CROP
from leafwatch_converter.methods.networks.alexnet import AlexNet
from leafwatch_converter.methods.networks.fitting import OnBytes

DOWNLOAD = "download"
_PUBLISHED = "the published ImageNet weights"
_TITLES = {"darknet": "DarkNet-53", "alexnet": "AlexNet"}
_DARKNET_SIDE = 256
_STAND_IN_SIDE = 160


def pretrained_alexnet(source: str) -> tuple[AlexNet, str]:
    """AlexNet without its last layer, from `download` or a file, and its origin in words."""
    with _loading("AlexNet", source):
        if source == DOWNLOAD:
            return AlexNet.from_weights(AlexNet_Weights.DEFAULT.get_state_dict(), CROP), _PUBLISHED
        weights, origin = _from_file(source)
        return AlexNet.from_weights(weights, CROP), origin


def pretrained_darknet(source: str) -> tuple[nn.Module, str]:
    """DarkNet-53 up to its global average pooling, likewise."""
    with _loading("DarkNet-53", source):
        if source == DOWNLOAD:
            return timm.create_model("darknet53", pretrained=True, num_classes=0), _PUBLISHED
        weights, origin = _from_file(source)
        network = timm.create_model("darknet53", num_classes=0)
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
        return network, origin


@lru_cache(len(_TITLES))  # the folds of a comparison share them
def feature_network(role: str, source: str) -> tuple[bytes | None, str]:
    """The TFLite file for the part `darknet` or `alexnet`, and a note on what it really is."""
    title = _TITLES[role]
    if source == "none":
        return None, f"{title} was left out."
    if source.startswith("timm:"):
        name = source.removeprefix("timm:")
        with _loading(f"a stand-in for {title}", source):
            layers = timm.create_model(name, pretrained=True, num_classes=0)
        config = layers.pretrained_cfg
        side = config["input_size"][-1] if config.get("fixed_input_size") else _STAND_IN_SIDE
        content = OnBytes(layers, side, config["mean"], config["std"]).to_tflite()
        return content, f"Pretrained {name}, at {side} pixels, stands in for {title}."
    layers, origin = (pretrained_darknet if role == "darknet" else pretrained_alexnet)(source)
    side = _DARKNET_SIDE if role == "darknet" else CROP
    return OnBytes(layers, side).to_tflite(), f"{title} has {origin}."


def _from_file(source: str) -> tuple[dict[str, Tensor], str]:
    """Tensors alone are read from it, never code."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError("there is no such file")
    return timm.models.load_state_dict(str(path)), f"the weights in {path.name}"


@contextmanager
def _loading(title: str, source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hubs' clients, torch and safetensors each have their own
        cause = f"it lacks the tensor {error}" if isinstance(error, KeyError) else str(error)
        raise LeafwatchError(
            f"{title} cannot be loaded from {source!r}: {cause.strip().partition(chr(10))[0]}. "
            "docs/methods/README.md lists the other sources of weights"
        ) from error
