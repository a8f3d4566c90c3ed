"""Close the gap between today's ONNX exports and onnx2torch, which stops at opset 17."""

from typing import Any

import onnx2torch
from onnx import helper, numpy_helper
from onnx2torch.node_converters.registry import add_converter, get_converter
from onnx2torch.utils.common import OperationConverterResult, onnx_mapping_from_node
from torch import nn

from leafwatch.errors import LeafwatchError

_NEWEST_OPSET = 17
_DATA_DEPENDENT = {"NonMaxSuppression", "NonZero"}
"""Their results' shapes depend on the picture, and a TFLite file's are fixed."""


def to_torch(model: Any) -> nn.Module:
    """`model` has its constants folded and its shapes inferred."""
    (opset,) = (entry for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    opset.version = min(opset.version, _NEWEST_OPSET)
    graph = model.graph
    if lacking := {node.op_type for node in graph.node if not _is_supported(node, opset.version)}:
        raise LeafwatchError(
            f"the model uses the unsupported operator {', '.join(sorted(lacking))}"
        )
    constants = {tensor.name: tensor for tensor in graph.initializer}
    shapes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    for number, node in enumerate(graph.node):
        node.name = f"node{number}"  # it becomes a Python attribute
        _restate(node, constants, shapes)
    del graph.output[1:]
    module: nn.Module = onnx2torch.convert(model).eval()
    return module


def _is_supported(node: Any, version: int) -> bool:
    try:
        get_converter(node.op_type, version, node.domain)
    except NotImplementedError:
        return False
    return node.op_type not in _DATA_DEPENDENT


def _restate(node: Any, constants: dict[str, Any], shapes: dict[str, list[int]]) -> None:
    """In the terms that onnx2torch knows."""
    given = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    given.pop("allowzero", None)  # no tensor here has a length of zero
    if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum" and len(node.input) > 1:
        given["axes"] = numpy_helper.to_array(constants[node.input.pop()]).tolist()
    if given.get("auto_pad", b"").startswith(b"SAME") and node.op_type != "ConvTranspose":
        kernel = given.get("kernel_shape") or constants[node.input[1]].dims[2:]
        ones = [1] * len(kernel)
        axes = shapes[node.input[0]][2:], kernel, given.get("strides", ones)
        totals = [
            max(0, (size - 1) * dilation - (length - 1) % stride)
            for length, size, stride, dilation in zip(
                *axes, given.get("dilations", ones), strict=True
            )
        ]
        less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
        given["pads"] = less + more if given.pop("auto_pad") == b"SAME_UPPER" else more + less
    while node.input and not node.input[-1]:
        node.input.pop()
    del node.attribute[:]
    node.attribute.extend(helper.make_attribute(*item) for item in given.items() if item[1] != [])


@add_converter("Gelu", _NEWEST_OPSET)  # type: ignore[untyped-decorator]
@add_converter("Mish", _NEWEST_OPSET)  # type: ignore[untyped-decorator]
@add_converter("Swish", _NEWEST_OPSET)  # type: ignore[untyped-decorator]
def _activation(node: Any, graph: Any) -> Any:
    functions = {
        "Gelu": nn.GELU(node.attributes.get("approximate", "none")),
        "Mish": nn.Mish(),
        "Swish": nn.SiLU(),
    }
    return OperationConverterResult(functions[node.operation_type], onnx_mapping_from_node(node))
