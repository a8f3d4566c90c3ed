"""Restate a float file, with the same results, in operators that XNNPACK runs in int8."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from leafwatch_converter.tflite.draft import (
    NO_ACTIVATION,
    RELU,
    RELU6,
    Draft,
    Operator,
    activation,
)
from leafwatch_converter.tflite.layers import as_layer


def tidy(float_model: bytes) -> bytes:
    """The form that the quantizer and the rescues work on."""
    draft = Draft(float_model)
    for operator in list(draft.operators):
        if rewrite := _REWRITES.get(draft.kind(operator)):
            place = draft.operators.index(operator)
            draft.operators[place : place + 1] = rewrite(draft, operator)
    return draft.finish()


def _widen_weights(draft: Draft, operator: Operator) -> list[Operator]:
    """Float16 weights become float32 constants."""
    halves, (result,) = draft.values(operator.inputs[0]), operator.outputs
    if halves is None or halves.dtype != np.float16:
        return [operator]
    weights = draft.constant(halves)
    for consumer in draft.consumers(result):
        consumer.inputs = [weights if tensor == result else tensor for tensor in consumer.inputs]
    return []


def _pad_with_zero(draft: Draft, operator: Operator) -> list[Operator]:
    """A max-pool is padded with minus infinity; after a ReLU, zero does as well."""
    source, widths, filler = operator.inputs
    producer, value = draft.producer(source), draft.values(filler)
    pooled = {draft.kind(op) for op in draft.consumers(operator.outputs[0])} == {"MAX_POOL_2D"}
    rectified = producer is not None and activation(producer) in (RELU, RELU6)
    if pooled and rectified and value is not None and value.max() <= 0:
        return [draft.operator("PAD", [source, widths], operator.outputs)]
    return [operator]


def _split_hard_swish(draft: Draft, operator: Operator) -> list[Operator]:
    """x * relu6(x + 3) / 6, its gate a depthwise convolution that can rescale each channel."""
    (source,) = operator.inputs
    layer, shape = as_layer(draft, draft.producer(source)), draft.shape(source)
    alone = len(draft.consumers(source)) == 1 and source not in draft.outputs
    if not (layer and alone and len(shape) == 4 and activation(layer.operator) == NO_ACTIVATION):
        return [operator]
    ones = np.ones(shape[-1], np.float32)
    layer.scale_outputs(np.asarray(ones / 6, np.float32))
    layer.store()
    gate = draft.tensor(shape)
    constants = draft.constant(6 * ones.reshape(1, 1, 1, -1)), draft.constant(3 * ones)
    options = schema.DepthwiseConv2DOptionsT(
        strideW=1, strideH=1, depthMultiplier=1, fusedActivationFunction=RELU6
    )
    return [
        draft.operator("DEPTHWISE_CONV_2D", [source, *constants], [gate], options),
        draft.operator("MUL", [source, gate], operator.outputs, schema.MulOptionsT()),
    ]


_REWRITES = {
    "DEQUANTIZE": _widen_weights,
    "PADV2": _pad_with_zero,
    "HARD_SWISH": _split_hard_swish,
}
