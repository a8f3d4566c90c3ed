"""The operators of a float file that have weights, and how their channels lie."""

import numpy as np

from leafwatch.arrays import Floats
from leafwatch_converter.tflite.draft import ABSENT, Draft, Operator

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


class Layer:
    """A convolution or a fully connected operator. Input channels are the weights' last axis."""

    def __init__(self, draft: Draft, operator: Operator, weights: Floats, bias: Floats) -> None:
        self._draft, self.operator, self.weights, self.bias = draft, operator, weights, bias
        self.depthwise = draft.kind(operator) == "DEPTHWISE_CONV_2D"
        self.filter_axes = (0, 1, 2) if self.depthwise else tuple(range(1, weights.ndim))
        """Those along which the weights of one output channel lie."""

    def scale_inputs(self, factor: Floats) -> None:
        self.weights = self.weights * factor

    def scale_outputs(self, factor: Floats) -> None:
        self.weights = self.weights * np.expand_dims(factor, self.filter_axes)
        self.bias = self.bias * factor

    def filter_peaks(self) -> Floats:
        """The largest weight of each output channel, which sets its int8 step."""
        peaks = np.abs(self.weights).max(self.filter_axes, keepdims=True)
        return np.asarray(np.maximum(peaks, 1e-12), np.float32)

    def store(self) -> None:
        """As new constants, since the old ones may be shared."""
        self.operator.inputs[1:] = map(self._draft.constant, (self.weights, self.bias))


def as_layer(draft: Draft, operator: Operator | None) -> Layer | None:
    """None unless the operator has constant weights, one for each of its input's channels."""
    if operator is None or draft.kind(operator) not in _WEIGHTED:
        return None
    source, weights_at, bias_at = [*operator.inputs, ABSENT][:3]
    weights, bias = draft.values(weights_at), draft.values(bias_at)
    if bias_at == ABSENT:
        bias = np.zeros(draft.shape(operator.outputs[0])[-1], np.float32)
    if weights is None or bias is None or weights.shape[-1] != draft.shape(source)[-1]:
        return None
    return Layer(draft, operator, weights, bias)
