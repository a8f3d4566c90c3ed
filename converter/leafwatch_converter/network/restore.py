"""Get a trainable network back from a bundle's int8 file, which is all that a bundle holds."""

from collections import defaultdict

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from torch import nn

from leafwatch.errors import BundleError
from leafwatch_converter.network.leafnet import SIDE, LeafNet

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

    stored = defaultdict(list)
    for operator in interpreter._get_ops_details():
        if layout := _LAYOUTS.get(operator["op_name"]):
            weights, bias, axes = layout
            weight = real(operator["inputs"][weights]).permute(axes)
            stored[weight.shape].append({"weight": weight, "bias": real(operator["inputs"][bias])})

    def load(layer: nn.Module, _: object) -> None:
        if not (alike := stored[layer.get_parameter("weight").shape]):
            raise BundleError("this bundle's network has another shape, and cannot be fine-tuned")
        layer.load_state_dict(alike.pop(0))

    # The file keeps no layer names, but layers of one shape run in the same order in both.
    network = LeafNet().eval()
    weighted = [layer for layer in network.modules() if hasattr(layer, "weight")]
    hooks = [layer.register_forward_pre_hook(load) for layer in weighted]
    network(torch.zeros(1, 3, SIDE, SIDE))
    for hook in hooks:
        hook.remove()
    return network
