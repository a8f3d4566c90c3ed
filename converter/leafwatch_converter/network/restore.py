"""Get a trainable network back from a bundle's int8 file, which is all that a bundle holds."""

import re

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from torch import nn

from leafwatch.errors import BundleError
from leafwatch_converter.network.leafnet import LeafNet

# Per operator: where its weights and bias are among its inputs, and its weights' axes in torch.
_LAYOUTS = {
    "CONV_2D": (1, 2, (0, 3, 1, 2)),
    "DEPTHWISE_CONV_2D": (1, 2, (3, 0, 1, 2)),
    "TRANSPOSE_CONV": (1, 3, (3, 0, 1, 2)),
    "FULLY_CONNECTED": (1, 2, (0, 1)),
}


@torch.no_grad()
def restore(content: bytes) -> LeafNet:
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}

    def real(index: int) -> torch.Tensor:
        values, quantization = (
            interpreter.get_tensor(index),
            tensors[index]["quantization_parameters"],
        )
        shape = [
            -1 if axis == quantization["quantized_dimension"] else 1 for axis in range(values.ndim)
        ]
        return torch.from_numpy((values * quantization["scales"].reshape(shape)).astype(np.float32))

    network = LeafNet()
    missing = {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear)
    }
    for operator in interpreter._get_ops_details():
        if layout := _LAYOUTS.get(operator["op_name"]):
            weights, bias, axes = layout
            if layer := missing.pop(
                _layer_name(tensors[operator["outputs"][0]]["name"], set(missing)), None
            ):
                assert layer.bias is not None
                layer.weight.copy_(real(operator["inputs"][weights]).permute(axes))
                layer.bias.copy_(real(operator["inputs"][bias]))
    if missing:
        raise BundleError(
            f"this bundle's network cannot be fine-tuned: it has no layer {min(missing)}"
        )
    return network.eval()


def _layer_name(tensor: str, names: set[str]) -> str:
    """A tensor is named for the modules that made it, such as `...LeafNet_network/...Conv2d_from_8;`."""
    for source in tensor.split(";"):
        levels = source.partition("LeafNet_network/")[2].split("/")
        name = ".".join(re.sub(r"^.*\._?[A-Za-z0-9]+_", "", level) for level in levels)
        if name in names:
            return name
    return ""
