"""Run a method's picture networks, which take raw bytes and normalise them themselves."""

from leafwatch.arrays import Floats, Pixels
from leafwatch.bundle.manifest import Preprocessing
from leafwatch.errors import BundleError
from leafwatch.pipeline.tflite import Graph, fit


class PictureNetwork:
    """A TFLite file from a square picture of its own size to one output."""

    def __init__(self, content: bytes) -> None:
        self._graph = Graph(content)
        match self._graph.input_shape:
            case (1, height, width, 3):
                self._input = Preprocessing(width=width, height=height)
            case shape:
                raise BundleError(f"a network in the bundle takes {shape}, not a colour picture")

    def __call__(self, pixels: Pixels) -> Floats:
        return self._graph.run(fit(pixels, self._input).astype("float32"))[0]
