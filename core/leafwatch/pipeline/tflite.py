"""Run a TFLite file on one core, in real numbers whether it is int8 or float."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from leafwatch.arrays import Floats, Pixels
from leafwatch.bundle.manifest import Preprocessing
from leafwatch.errors import BundleError
from leafwatch.photos import resize

RUNTIME = "ai_edge_litert" if find_spec("ai_edge_litert") else "tflite_runtime"
"""32-bit Raspberry Pi OS has a wheel for tflite-runtime alone."""

_stderr_lock = threading.Lock()


@contextmanager
def _without_greeting() -> Iterator[None]:
    """The runtime announces XNNPACK on standard error, and has no setting against it."""
    with _stderr_lock, open(os.devnull, "wb") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


class Graph:
    """A TFLite file with one input. Not safe to share between threads."""

    def __init__(self, content: bytes) -> None:
        try:
            with _without_greeting():
                runtime = import_module(f"{RUNTIME}.interpreter")
                self._interpreter = runtime.Interpreter(model_content=content, num_threads=1)
                self._interpreter.allocate_tensors()
            (self._input,) = self._interpreter.get_input_details()
        except (ValueError, RuntimeError) as error:
            raise BundleError(f"a TFLite part of the model cannot be run here: {error}") from error
        self._outputs = self._interpreter.get_output_details()
        self.input_shape = tuple(int(size) for size in self._input["shape"])
        self.output_shapes = [tuple(int(size) for size in out["shape"]) for out in self._outputs]

    def run(self, values: Floats) -> list[Floats]:
        """Each output, without its batch axis, for one input without its batch axis."""
        return self.run_encoded(self.encode(values))

    def encode(self, values: Floats) -> NDArray[Any]:
        """Real numbers in the input's own type."""
        scale, zero = self._input["quantization"]
        if scale:
            limits = np.iinfo(self._input["dtype"])
            values = np.clip(np.rint(values / scale) + zero, limits.min, limits.max)
        return values.astype(self._input["dtype"])

    def run_encoded(self, values: NDArray[Any]) -> list[Floats]:
        try:
            self._interpreter.set_tensor(self._input["index"], values[None])
            self._interpreter.invoke()
        except (ValueError, RuntimeError) as error:
            raise BundleError(f"a TFLite part of the model failed: {error}") from error
        results = []
        for output in self._outputs:
            result = self._interpreter.get_tensor(output["index"])[0].astype(np.float32)
            scale, zero = output["quantization"]
            results.append((result - zero) * scale if scale else result)
        return results


class PictureGraph:
    """A TFLite file that takes a picture, channels last or first."""

    def __init__(self, content: bytes, preprocessing: Preprocessing) -> None:
        self.graph = Graph(content)
        self.preprocessing = preprocessing
        size = preprocessing.height, preprocessing.width
        if self.graph.input_shape not in ((1, *size, 3), (1, 3, *size)):
            raise BundleError(
                f"the model takes input of shape {self.graph.input_shape}, "
                f"not a colour picture of {size[1]} x {size[0]} pixels"
            )
        # Normalising and quantizing a byte has 256 outcomes a channel: one look-up does both.
        every_byte = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
        self._table = self.graph.encode(normalise(every_byte, preprocessing))

    def run(self, pixels: Pixels) -> list[Floats]:
        return self.run_fitted(fit(pixels, self.preprocessing))

    def run_fitted(self, fitted: Pixels) -> list[Floats]:
        values = np.asarray(cv2.LUT(fitted, self._table))
        channels_last = self.graph.input_shape[3] == 3
        return self.graph.run_encoded(values if channels_last else values.transpose(2, 0, 1))


def fit(pixels: Pixels, preprocessing: Preprocessing) -> Pixels:
    """An RGB picture cropped, scaled and in the channel order that a network wants."""
    if preprocessing.crop:
        height, width = pixels.shape[:2]
        zoom = preprocessing.crop * min(height / preprocessing.height, width / preprocessing.width)
        top = int(height - zoom * preprocessing.height) // 2
        left = int(width - zoom * preprocessing.width) // 2
        pixels = pixels[top : height - top, left : width - left]
    if pixels.shape[:2] != (preprocessing.height, preprocessing.width):
        pixels = resize(pixels, preprocessing.width, preprocessing.height)
    return pixels if preprocessing.channels == "rgb" else np.ascontiguousarray(pixels[..., ::-1])


def normalise(fitted: Pixels, preprocessing: Preprocessing) -> Floats:
    """The real numbers that a network sees for a fitted picture."""
    mean, deviation = np.array([preprocessing.mean, preprocessing.deviation], np.float32)
    return np.asarray((fitted - mean) / deviation, np.float32)
