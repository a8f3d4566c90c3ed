"""One image operation a file: arrays in, arrays or named values out."""
