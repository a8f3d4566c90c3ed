"""Train as fast as this machine allows: on its GPU, and in half precision where that is native."""

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
HALF = (
    torch.cuda.is_bf16_supported()
    if DEVICE.type == "cuda"
    else torch.cpu._is_avx512_bf16_supported()
)
"""Whether bfloat16 is faster than float32 here; emulated, it is far slower."""
