"""Make TFLite files: float from torch or scikit-learn, then quantized."""
