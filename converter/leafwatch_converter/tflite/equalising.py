"""Prepare a float file for int8: even out its channels, and cancel the bias of rounding.

Int8 gives a whole tensor one scale, so a few loud channels leave the rest a handful of levels.
A channel can be divided where it is made and multiplied where it is used, at no cost.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from leafwatch.arrays import Floats
from leafwatch_converter.tflite.draft import (
    NO_ACTIVATION,
    RELU,
    RELU6,
    Draft,
    Operator,
    activation,
)
from leafwatch_converter.tflite.layers import Layer, as_layer
from leafwatch_converter.tflite.ranges import Ranges

_HEADROOM = 1.5
"""A quiet channel may be louder in the field than it was in calibration."""
_CHANNELWISE = {"PAD", "MAX_POOL_2D", "AVERAGE_POOL_2D", "RELU", "RESHAPE", "MEAN", "SUM"} | {
    "RESIZE_BILINEAR",
    "RESIZE_NEAREST_NEIGHBOR",
}


@dataclass
class _Stream:
    """Tensors that must share their channels' scales, with the layers at either end."""

    tensors: set[int] = field(default_factory=set)
    makers: list[Layer] = field(default_factory=list)
    users: list[Layer] = field(default_factory=list)
    closed: bool = True
    """Whether layers alone make and use it, so that it can be rescaled."""


def equalise(float_model: bytes, ranges: Ranges) -> bytes:
    """The same function over the calibrated range; the tensors' ranges change."""
    draft = Draft(float_model)
    layers = {op.outputs[0]: layer for op in draft.operators if (layer := as_layer(draft, op))}
    done: set[int] = set()
    for tensor in layers:
        if tensor in done:
            continue
        stream = _follow(draft, layers, tensor)
        done |= stream.tensors
        if stream.closed:
            factor = _factor(stream, ranges)
            for layer in stream.makers:
                layer.scale_outputs(np.reciprocal(factor))
            for layer in stream.users:
                layer.scale_inputs(factor)
    for layer in layers.values():
        layer.store()
    return draft.finish()


def correct_biases(float_model: bytes, ranges: Ranges, in_float: Collection[int] = ()) -> bytes:
    """Round the weights as int8 will, and move the mean error that this causes into the biases.

    Operators whose results are listed `in_float` are left alone. Tensors keep their numbers.
    """
    draft = Draft(float_model)
    for operator in draft.operators:
        layer, seen = as_layer(draft, operator), ranges.get(operator.inputs[0])
        if layer and seen and operator.outputs[0] not in in_float:
            step = layer.filter_peaks() / 127
            rounded = (np.rint(layer.weights / step) * step).astype(np.float32)
            layer.bias = layer.bias + ((layer.weights - rounded) * seen.mean).sum(layer.filter_axes)
            layer.weights = rounded
            layer.store()
    return draft.finish()


def _follow(draft: Draft, layers: dict[int, Layer], start: int) -> _Stream:
    stream, pending = _Stream(), [start]
    while pending:
        if (tensor := pending.pop()) in stream.tensors:
            continue
        stream.tensors.add(tensor)
        producer = draft.producer(tensor)
        if tensor in layers and activation(producer) in (NO_ACTIVATION, RELU, RELU6):
            stream.makers.append(layers[tensor])
        elif producer and (carried := _carried(draft, producer)):
            pending += carried
        else:
            stream.closed = False
        for consumer in draft.consumers(tensor):
            if consumer.outputs[0] in layers:
                stream.users.append(layers[consumer.outputs[0]])
            elif _carried(draft, consumer).count(tensor) == consumer.inputs.count(tensor):
                pending.append(consumer.outputs[0])
            else:
                stream.closed = False
    stream.closed &= stream.tensors.isdisjoint(draft.outputs)
    return stream


def _carried(draft: Draft, operator: Operator) -> list[int]:
    """The inputs whose channels' scales pass unchanged to the operator's result."""
    kind, shape = draft.kind(operator), draft.shape(operator.outputs[0])
    alike = [tensor for tensor in operator.inputs if draft.shape(tensor)[-1:] == shape[-1:]]
    if activation(operator) not in (NO_ACTIVATION, RELU):
        return []
    if kind in ("MEAN", "SUM"):
        axes, rank = draft.values(operator.inputs[1]), len(draft.shape(operator.inputs[0]))
        if axes is None or rank - 1 in axes % rank:
            return []
    if kind in _CHANNELWISE:
        return alike[:1] if alike[:1] == operator.inputs[:1] else []
    if kind == "MUL":  # the other factor is a gate or a constant
        return [t for t in alike if draft.shape(t) == shape and draft.values(t) is None][:1]
    return alike if kind == "ADD" and len(alike) == 2 else []


def _factor(stream: _Stream, ranges: Ranges) -> Floats:
    """What to divide each channel by."""
    peaks = [ranges[tensor].peak + 1e-9 for tensor in stream.tensors]
    loudness = np.max([peak / peak.max() for peak in peaks], axis=0)
    floor = max(float(np.median(loudness)) / 4, 1e-3)
    factor = loudness = np.clip(_HEADROOM * loudness, floor, 1)
    # A depthwise filter has a scale of its own that absorbs any factor. Elsewhere the factor
    # lands within filters and costs them precision, so weights and channels meet half way.
    if mixing := [layer for layer in stream.users if not layer.depthwise]:
        shares = [np.abs(layer.weights) / layer.filter_peaks() for layer in mixing]
        weight = np.concatenate([share.reshape(-1, len(factor)) for share in shares]).max(axis=0)
        factor = np.sqrt(loudness / np.maximum(weight, 0.03))
        factor *= (loudness / factor).max()
    if any(activation(layer.operator) == RELU6 for layer in stream.makers):
        factor = np.minimum(factor, 1)  # a channel that reaches the ceiling must keep it
    return np.asarray(factor, np.float32)
