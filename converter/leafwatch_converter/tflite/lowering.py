"""A torch module as a float32 TFLite file."""

import tempfile
from pathlib import Path

import torch
from torch import nn


def to_tflite(module: nn.Module, example: torch.Tensor) -> bytes:
    """Trace `module` on one example input, a batch of one."""
    import litert_torch

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.tflite")
        litert_torch.convert(module.eval(), (example,)).export(str(file))
        return file.read_bytes()
