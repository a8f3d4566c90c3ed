"""FrCNnet: an encoder and a transposed-convolution decoder, with no skip connections."""

from itertools import pairwise

from torch import nn

_WIDTHS = (12, 24, 48)
_BRIDGE = 64
STRIDE = 2 ** len(_WIDTHS)


def _convolution(given: int, made: int) -> list[nn.Module]:
    return [nn.Conv2d(given, made, 3, padding=1, bias=False), nn.BatchNorm2d(made), nn.ReLU()]


class FrCNnet(nn.Sequential):
    """Scores "no lesion" and "lesion" at every pixel of its input."""

    def __init__(self) -> None:
        super().__init__()
        for given, made in pairwise((3, *_WIDTHS)):
            self.extend([*_convolution(given, made), *_convolution(made, made), nn.MaxPool2d(2)])
        self.extend([*_convolution(_WIDTHS[-1], _BRIDGE), *_convolution(_BRIDGE, _BRIDGE)])
        for given, made in pairwise((_BRIDGE, *reversed(_WIDTHS))):
            self.extend([nn.ConvTranspose2d(given, made, 2, 2), nn.ReLU()])
            self.extend(_convolution(made, made))
        self.append(nn.Conv2d(_WIDTHS[0], 2, 1))
