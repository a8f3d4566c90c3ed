"""A float32 TFLite file as full int8, int8 with some float layers, or float16."""

from collections.abc import Collection, Iterable

import numpy as np
from ai_edge_quantizer import qtyping, quantizer, recipe

from leafwatch.arrays import Floats
from leafwatch_converter.tflite.draft import Draft, tensor_name
from leafwatch_converter.tflite.ranges import Ranges, observe
from leafwatch_converter.tflite.rewriting import tidy
from leafwatch_converter.tflite.silence import silence

_EVERY_KIND = qtyping.TFLOperationName.ALL_SUPPORTED


@silence()
def to_int8(float_model: bytes, inputs: Iterable[Floats]) -> bytes:
    """Calibrate on `inputs`, each a batch of one, with true minima and maxima."""
    float_model = tidy(float_model)
    return quantize(float_model, observe(float_model, inputs))


def quantize(float_model: bytes, ranges: Ranges, in_float: Collection[int] = ()) -> bytes:
    """A tidied file in int8, but for the operators whose results are listed `in_float`."""
    draft = Draft(float_model)
    tool = quantizer.Quantizer(bytearray(float_model), recipe.static_wi8_ai8())
    if in_float:
        names = "|".join(map(tensor_name, in_float))
        tool.update_quantization_recipe(f"^({names});", _EVERY_KIND, algorithm_key="no_quantize")
    # The library's own calibration is a moving average, which clips the ranges.
    limits = {
        tensor_name(tensor): {
            "min": np.full([1] * len(draft.shape(tensor)), seen.low.min()),
            "max": np.full([1] * len(draft.shape(tensor)), seen.high.max()),
        }
        for tensor, seen in ranges.items()
    }
    return bytes(tool.quantize(limits, enable_progress_report=False).quantized_model)


def to_float16(float_model: bytes) -> bytes:
    """Weights at half the size; the arithmetic stays float32."""
    tool = quantizer.Quantizer(bytearray(float_model))
    halves = qtyping.TensorQuantizationConfig(16, dtype=qtyping.TensorDataType.FLOAT)
    config = qtyping.OpQuantizationConfig(weight_tensor_config=halves, explicit_dequantize=True)
    tool.update_quantization_recipe(".*", _EVERY_KIND, config, "float_casting")
    return bytes(tool.quantize(enable_progress_report=False).quantized_model)
