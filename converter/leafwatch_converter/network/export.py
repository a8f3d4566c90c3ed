"""The trained network as a full-int8 TFLite file."""

import copy
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from leafwatch.arrays import Pixels
from leafwatch.pipeline.tflite import fit, normalise
from leafwatch_converter.network.leafnet import INPUT, LeafNet
from leafwatch_converter.tflite.lowering import to_tflite
from leafwatch_converter.tflite.quantizing import to_int8


class _ChannelsLast(nn.Module):
    def __init__(self, network: LeafNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(pictures.permute(0, 3, 1, 2))
        return outputs.masks.permute(0, 2, 3, 1), outputs.context, outputs.spots, outputs.crowding


def export(network: LeafNet, pictures: Sequence[Pixels]) -> bytes:
    """Quantize with ranges taken from `pictures`, a hundred or so typical training scenes."""
    inputs = np.stack([normalise(fit(pixels, INPUT), INPUT) for pixels in pictures])
    network = copy.deepcopy(network).eval()
    equalise(network, torch.from_numpy(inputs).permute(0, 3, 1, 2))
    return to_int8(to_tflite(_ChannelsLast(network), torch.from_numpy(inputs[:1])), inputs[:, None])


@torch.no_grad()
def equalise(network: LeafNet, inputs: Tensor) -> None:
    """Even out the channels between neighbouring convolutions, without changing any output.

    Int8 gives a whole tensor one scale, so a few loud channels leave the rest only a handful of
    levels. Dividing a channel before a ReLU and multiplying it after is exact.
    """
    pairs = [
        pair
        for chain in network.modules()
        if isinstance(chain, nn.Sequential)
        for pair in pairwise(layer for layer in chain if isinstance(layer, nn.Conv2d))
    ]
    peaks: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, given: tuple[Tensor]) -> None:
        peak = given[0].abs().amax((0, 2, 3))
        peaks[layer] = torch.maximum(peak, peaks.get(layer, peak))

    hooks = [after.register_forward_pre_hook(note) for _, after in pairs]
    for batch in inputs.split(16):
        network(batch)
    for hook in hooks:
        hook.remove()
    for before, after in pairs:
        peak = peaks[after].clamp(min=float(peaks[after].max()) / 30)
        if after.groups > 1:  # each channel has its own weight scale, which absorbs any factor
            factor = peak
            after.weight *= factor[:, None, None, None]
        else:  # the factor lands within filters, so meet the weights half way
            filters = after.weight.abs() / after.weight.abs().amax((1, 2, 3), keepdim=True).clamp(
                min=1e-9
            )
            factor = (peak / filters.amax((0, 2, 3)).clamp(min=0.03)).sqrt()
            after.weight *= factor[None, :, None, None]
        assert before.bias is not None
        before.weight /= factor[:, None, None, None]
        before.bias /= factor
