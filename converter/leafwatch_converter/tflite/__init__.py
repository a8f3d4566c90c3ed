"""Make TFLite files: float from torch, then quantized."""
