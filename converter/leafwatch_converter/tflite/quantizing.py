"""A float32 TFLite file as full int8."""

from collections.abc import Iterable

from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import calibrator, quantizer, recipe, recipe_manager
from ai_edge_quantizer.utils import qsv_utils

from leafwatch.arrays import Floats


def to_int8(float_model: bytes, inputs: Iterable[Floats]) -> bytes:
    """Calibrate on `inputs`, each a batch of one, with true minima and maxima."""
    ((signature, names),) = Interpreter(model_content=float_model).get_signature_list().items()
    recipes = recipe_manager.RecipeManager()
    recipes.load_quantization_recipe(recipe.static_wi8_ai8())
    # The library's default, a moving average, clips the ranges.
    ranges = calibrator.Calibrator(float_model, qsv_update_func=qsv_utils.min_max_update)
    ranges.calibrate({signature: [{names["inputs"][0]: values} for values in inputs]}, recipes)
    tool = quantizer.Quantizer(bytearray(float_model), recipe.static_wi8_ai8())
    return bytes(tool.quantize(ranges.get_model_qsvs()).quantized_model)
