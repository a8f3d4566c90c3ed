"""The trained network as a full-int8 TFLite file."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from leafwatch.arrays import Pixels
from leafwatch.errors import LeafwatchError
from leafwatch.pipeline.tflite import fit, normalise
from leafwatch_converter.network.leafnet import INPUT, LeafNet
from leafwatch_converter.tflite.equalising import correct_biases, equalise
from leafwatch_converter.tflite.lowering import to_tflite
from leafwatch_converter.tflite.quantizing import quantize
from leafwatch_converter.tflite.ranges import observe
from leafwatch_converter.tflite.rewriting import tidy
from leafwatch_converter.tflite.silence import silence
from leafwatch_converter.tflite.xnnpack import off_xnnpack

_SPOTS_OVER_CONTEXT = 0.5
_COVERING = 0.8
"""The loudest pictures clip a little, which halves the rounding noise on all the others."""


class _ChannelsLast(nn.Module):
    def __init__(self, network: LeafNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(pictures.permute(0, 3, 1, 2))
        return outputs.masks.permute(0, 2, 3, 1), outputs.context, outputs.spots, outputs.crowding


@silence()
def export(network: LeafNet, pictures: Sequence[Pixels]) -> bytes:
    """Quantize with ranges taken from `pictures`, a hundred or so typical training scenes."""
    inputs = [normalise(fit(pixels, INPUT), INPUT)[None] for pixels in pictures]
    _balance(network, torch.from_numpy(np.concatenate(inputs[:32])).permute(0, 3, 1, 2))
    plain = tidy(to_tflite(_ChannelsLast(network), torch.from_numpy(inputs[0])))
    even = equalise(plain, observe(plain, inputs))
    ranges = observe(even, inputs, covering=_COVERING)
    content = quantize(correct_biases(even, ranges), ranges)
    if slow := off_xnnpack(content):
        raise LeafwatchError(f"the network came out with operators off XNNPACK: {slow}")
    return content


@torch.no_grad()
def _balance(network: LeafNet, pictures: Tensor) -> None:
    """Scale `spots` to a set share of `context`, and leave the masks as they are.

    Training leaves that share to chance, yet the gate and the known-answer test compare cosines.
    """
    outputs = network(pictures)
    gain = _SPOTS_OVER_CONTEXT * outputs.context.norm() / outputs.spots.norm()
    for parameter in network.spots.parameters():
        parameter.mul_(gain)
    network.from_16.weight.div_(gain)
