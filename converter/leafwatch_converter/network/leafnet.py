"""The network: MobileNetV4-small without batch norm, a light decoder, and two pooled features."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from leafwatch.bundle.manifest import Preprocessing

SIDE = 256
MASK_SIDE = SIDE // 2
CONTEXT = 960
SPOTS = 192
INPUT = Preprocessing(
    width=SIDE, height=SIDE, mean=(123.675, 116.28, 103.53), deviation=(58.395, 57.12, 57.375)
)
ENCODER = "mobilenetv4_conv_small.e2400_r224_in1k"

# Each block: first depthwise kernel, expanded width, middle depthwise kernel (0: none).
_STRIDE_16 = ((5, 192, 5), (0, 192, 3), (0, 192, 3), (0, 192, 3), (0, 192, 3), (3, 384, 0))
_STRIDE_32 = ((3, 576, 3), (5, 512, 5), (0, 512, 5), (0, 384, 5), (0, 512, 3), (0, 512, 3))


class Outputs(NamedTuple):
    """One pass of the network over a batch."""

    masks: Tensor
    """Leaf and lesion logits at half the input's size."""
    context: Tensor
    """Averaged over the picture: what it shows."""
    spots: Tensor
    """The strongest response anywhere, so that one small lesion is not averaged away."""
    crowding: Tensor
    """Base-2 logarithm of the number of leaves across the picture."""
    top: Tensor
    """The map that `context` averages; only training uses it."""


class Encoded(NamedTuple):
    """What the decoder makes masks from."""

    pictures: Tensor
    at_4: Tensor
    at_8: Tensor
    spots: Tensor


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2), nn.ReLU(inplace=True)]


def _depthwise(channels: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, kernel, stride, kernel // 2, groups=channels)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, shape: tuple[int, int, int]) -> None:
        super().__init__()
        first, width, middle = shape
        self.keeps_size = inputs == outputs
        layers: list[nn.Module] = [_depthwise(inputs, first)] if first else []
        layers += _conv(inputs, width)
        if middle:
            layers += [
                _depthwise(width, middle, 1 if self.keeps_size else 2),
                nn.ReLU(inplace=True),
            ]
        self.layers = nn.Sequential(*layers, nn.Conv2d(width, outputs, 1))

    def forward(self, values: Tensor) -> Tensor:
        result: Tensor = self.layers(values)
        return result + values if self.keeps_size else result


def _stage(inputs: int, outputs: int, shapes: tuple[tuple[int, int, int], ...]) -> nn.Sequential:
    first, *rest = shapes
    return nn.Sequential(
        _Block(inputs, outputs, first), *(_Block(outputs, outputs, s) for s in rest)
    )


def _refine(channels: int) -> list[nn.Module]:
    return [_depthwise(channels, 3), nn.ReLU(inplace=True), *_conv(channels, channels)]


def _double(values: Tensor) -> Tensor:
    return functional.interpolate(values, scale_factor=2.0, mode="bilinear")


class LeafNet(nn.Module):
    """Masks and features from a normalised SIDE x SIDE picture."""

    def __init__(self) -> None:
        super().__init__()
        self.to_4 = nn.Sequential(*_conv(3, 32, 3, 2), *_conv(32, 32, 3, 2), *_conv(32, 32))
        self.to_8 = nn.Sequential(*_conv(32, 96, 3, 2), *_conv(96, 64))
        self.to_16 = _stage(64, 96, _STRIDE_16)
        self.to_32 = _stage(96, 128, _STRIDE_32)
        self.top = nn.Sequential(*_conv(128, CONTEXT))
        self.from_32 = nn.Conv2d(128, 96, 1)
        self.spots = nn.Sequential(*_conv(96, SPOTS))
        self.from_16 = nn.Conv2d(SPOTS, 32, 1)
        self.from_8 = nn.Conv2d(64, 32, 1)
        self.at_8 = nn.Sequential(*_refine(32))
        self.from_4 = nn.Conv2d(32, 32, 1)
        self.from_picture = nn.Conv2d(3, 32, 4, 4)  # a lesion's edge is a change of colour
        self.at_4 = nn.Sequential(*_refine(32), nn.ConvTranspose2d(32, 2, 2, 2))
        self.crowding = nn.Linear(CONTEXT, 1)

    def forward(self, pictures: Tensor) -> Outputs:
        encoded, top = self.encode(pictures)
        masks, context = self.decode(encoded), top.mean((2, 3))
        strongest = functional.max_pool2d(encoded.spots, SIDE // 16).flatten(1)
        return Outputs(masks, context, strongest, self.crowding(context), top)

    def encode(self, pictures: Tensor) -> tuple[Encoded, Tensor]:
        at_4 = self.to_4(pictures)
        at_8 = self.to_8(at_4)
        at_16 = self.to_16(at_8)
        at_32 = self.to_32(at_16)
        top = self.top(at_32)
        return Encoded(pictures, at_4, at_8, self.spots(at_16 + _double(self.from_32(at_32)))), top

    def decode(self, encoded: Encoded) -> Tensor:
        coarse = self.from_8(encoded.at_8) + _double(self.from_16(encoded.spots))
        decoded = self.at_8(torch.relu(coarse))
        fine = self.from_4(encoded.at_4) + self.from_picture(encoded.pictures)
        masks: Tensor = self.at_4(torch.relu(fine + _double(decoded)))
        return masks

    def decoder_layers(self) -> list[nn.Module]:
        """Those that shape the masks and leave the features alone."""
        return [self.from_16, self.from_8, *self.at_8, self.from_4, self.from_picture, *self.at_4]

    def encoder_convolutions(self) -> Iterator[nn.Conv2d]:
        for stage in (self.to_4, self.to_8, self.to_16, self.to_32, self.top):
            yield from (layer for layer in stage.modules() if isinstance(layer, nn.Conv2d))


def pretrained() -> LeafNet:
    """A network with timm's ImageNet encoder, its batch norm folded in, and a fresh decoder."""
    import timm

    source = timm.create_model(ENCODER, pretrained=True).eval()
    convolutions = [layer for layer in source.modules() if isinstance(layer, nn.Conv2d)]
    norms = [layer for layer in source.modules() if isinstance(layer, nn.BatchNorm2d)]
    network = LeafNet()
    for ours, theirs, norm in zip(
        network.encoder_convolutions(), convolutions, norms, strict=False
    ):
        ours.load_state_dict(nn.utils.fuse_conv_bn_eval(theirs, norm).state_dict())
    return network


def normalise(pictures: Tensor) -> Tensor:
    """A batch of RGB bytes (batch, height, width, 3) as the network's input."""
    # A row at a time: broadcasting over three channels is ten times slower.
    mean, deviation = (
        torch.tensor(values, device=pictures.device).repeat(pictures.shape[2])
        for values in (INPUT.mean, INPUT.deviation)
    )
    rows = pictures.flatten(2).float().sub_(mean).div_(deviation)
    return rows.view(pictures.shape).permute(0, 3, 1, 2)
