"""Watch what values each tensor of a float file takes, channel by channel."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from leafwatch.arrays import Floats
from leafwatch_converter.tflite.draft import RELU6, Draft, activation

_SIGMOID_REACH = 8.0
"""Beyond this a sigmoid is within a tenth of an int8 step of 0 or 1."""
_HUGE = 1e30
"""Masks and padding stand for infinity with values past this."""


@dataclass(frozen=True)
class Range:
    """One value for each place along a tensor's last axis."""

    low: Floats
    high: Floats
    mean: Floats

    @property
    def peak(self) -> Floats:
        return np.maximum(-self.low, self.high)


Ranges = dict[int, Range]


def observe(float_model: bytes, inputs: Iterable[Floats], *, covering: float = 1) -> Ranges:
    """The range of every computed float tensor over `inputs`, each a batch of one.

    Below 1, `covering` is the share of inputs on which a hidden channel stays within its range.
    """
    draft = Draft(float_model)
    computed = draft.inputs + [tensor for op in draft.operators for tensor in op.outputs]
    seen: dict[int, list[Floats]] = {t: [] for t in computed if draft.type(t) == "float32"}
    interpreter = Interpreter(model_content=float_model, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    for values in inputs:
        interpreter.set_tensor(draft.inputs[0], values)
        interpreter.invoke()
        for tensor, summaries in seen.items():
            summaries.append(_summary(np.atleast_1d(interpreter.get_tensor(tensor))))
    ranges = {}
    for tensor, summaries in seen.items():
        lows, highs, means = np.stack(summaries, axis=1)
        share = covering if covering < 1 and _is_hidden(draft, tensor) else 1
        low, high = np.quantile(lows, 1 - share, axis=0), np.quantile(highs, share, axis=0)
        ranges[tensor] = Range(low, high, means.mean(axis=0))
    return ranges


def _is_hidden(draft: Draft, tensor: int) -> bool:
    """Whether it is no input, and reaches the outputs only through a convolution."""

    def reaches_output(tensor: int) -> bool:
        onward = (op for op in draft.consumers(tensor) if "CONV" not in draft.kind(op))
        return tensor in draft.outputs or any(reaches_output(op.outputs[0]) for op in onward)

    return tensor not in draft.inputs and not reaches_output(tensor)


def _summary(values: Floats) -> Floats:
    # NumPy reduces long rows many times faster than short ones, so rows of pixels go first.
    rows = values.reshape(-1, int(np.prod(values.shape[-2:])))
    summary = np.stack(
        [
            reduce(reduce(rows, axis=0).reshape(-1, values.shape[-1]), axis=0)
            for reduce in (np.min, np.max, np.mean)
        ]
    )
    if (np.abs(summary) < _HUGE).all():
        return summary
    return _summary(np.where(np.abs(values) < _HUGE / values.size, values, np.float32(0)))


def trimmed(float_model: bytes, ranges: Ranges) -> Ranges:
    """Without the stretches where a sigmoid or a swish is flat, which waste int8 levels."""
    draft, ranges = Draft(float_model), dict(ranges)
    for tensor, seen in ranges.items():
        if tensor in draft.outputs or not (consumers := draft.consumers(tensor)):
            continue
        gate, *others = consumers
        swish = [(draft.kind(op), {*op.inputs}) for op in others] == [
            ("MUL", {tensor, gate.outputs[0]})
        ]
        if draft.kind(gate) == "LOGISTIC" and (swish or not others):
            high = seen.high if swish else np.minimum(seen.high, _SIGMOID_REACH)
            ranges[tensor] = replace(seen, low=np.maximum(seen.low, -_SIGMOID_REACH), high=high)
        elif swish and draft.kind(gate) == "DEPTHWISE_CONV_2D" and activation(gate) == RELU6:
            slope, offset = (draft.values(constant) for constant in gate.inputs[1:])
            if slope is not None and offset is not None and slope.size == offset.size:
                shut = np.where(slope > 0, -offset / slope, -np.inf).ravel()
                ranges[tensor] = replace(seen, low=np.maximum(seen.low, shut))
    return ranges
