"""The trained network as a full-int8 TFLite file."""

from collections.abc import Sequence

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
    plain = tidy(to_tflite(_ChannelsLast(network), torch.from_numpy(inputs[0])))
    even = equalise(plain, observe(plain, inputs))
    ranges = observe(even, inputs)
    content = quantize(correct_biases(even, ranges), ranges)
    if slow := off_xnnpack(content):
        raise LeafwatchError(f"the network came out with operators off XNNPACK: {slow}")
    return content
