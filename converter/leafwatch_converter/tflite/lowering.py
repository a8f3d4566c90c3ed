"""A torch module as a float32 TFLite file."""

import torch
from torch import nn

from leafwatch_converter.tflite.silence import silence


@silence()
def to_tflite(module: nn.Module, example: torch.Tensor) -> bytes:
    """Trace `module` on one example input, a batch of one."""
    import litert_torch  # takes seconds, so not before it is needed

    return bytes(litert_torch.convert(module.eval(), (example,)).model_content())
