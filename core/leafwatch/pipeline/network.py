"""The built-in network's one pass over a region, and the linear maps that read its features."""

import io
from dataclasses import dataclass, field

import cv2
import numpy as np

from leafwatch.arrays import Floats, Pixels
from leafwatch.bundle.manifest import Preprocessing, Thresholds
from leafwatch.errors import BundleError
from leafwatch.pipeline.masks import Masks
from leafwatch.pipeline.tflite import PictureGraph, fit

LONG_PICTURE = 1.6
"""Length over width."""
_DOUBTED_SHARE = 1 / 3
"""Of the probability at which a view is `no_leaf`: from here on it is at best `unsure`."""


@dataclass(frozen=True)
class View:
    """A region and what the network made of it."""

    pixels: Pixels
    """The region as cropped, in its own proportions."""
    fitted: Pixels
    """The region as the network saw it."""
    features: Floats
    masks: Masks
    leaves_across: float

    def upside_down(self) -> Pixels:
        return np.asarray(cv2.flip(self.fitted, -1), np.uint8)


@dataclass(frozen=True)
class Reading:
    """What a classifier made of a view."""

    probabilities: Floats
    masks: Masks
    steps: dict[str, Pixels] = field(default_factory=dict)
    """Pictures of the steps on the way, for a classifier that has any to show."""
    values: dict[str, float] = field(default_factory=dict)
    """Named feature values, likewise."""


class Network:
    """Leaf and lesion masks, features and the scale of the leaves, from one int8 file."""

    def __init__(self, content: bytes, preprocessing: Preprocessing) -> None:
        self._graph = PictureGraph(content, preprocessing)
        self.side = preprocessing.width
        # Converters do not keep the order of outputs, but their sizes tell them apart.
        sizes = [int(np.prod(shape)) for shape in self._graph.graph.output_shapes]
        if len(sizes) != 4:
            raise BundleError("the bundle's part 'network' is not a Leafwatch network")
        self._order = np.argsort(sizes).tolist()
        self.feature_count = sum(sorted(sizes)[1:3])

    def look(self, pixels: Pixels) -> View:
        fitted = fit(pixels, self._graph.preprocessing)
        outputs = self._graph.run_fitted(fitted)
        crowding, spots, context, masks = (outputs[index] for index in self._order)
        return View(
            pixels,
            fitted,
            np.concatenate([context, spots]),
            Masks(masks[..., 0], masks[..., 1]),
            2 ** float(crowding[0]),
        )

    def finer_masks(self, view: View) -> Masks:
        """Squeezing a long picture square costs its lesions their edges: look at each half."""
        short, long = sorted(view.pixels.shape[:2])
        if not view.masks.lesion_share or long < LONG_PICTURE * max(short, 0.9 * self.side):
            return view.masks
        axis = view.pixels.shape.index(long)
        halves = np.array_split(view.pixels, 2, axis)
        return view.masks.refined([self.look(half).masks for half in halves], axis)


@dataclass(frozen=True)
class Linear:
    """Probabilities as the softmax of `weights`, whose last column is the bias."""

    weights: Floats

    def __call__(self, features: Floats) -> Floats:
        return softmax(self.weights[:, :-1] @ features + self.weights[:, -1])


@dataclass(frozen=True)
class Gate:
    """Whether a view shows what the model knows, asked before any class is believed."""

    kinds: Linear
    """Over: the model's subject, another plant, no plant."""
    prototypes: Floats
    """Unit vectors typical of the training photos' features."""

    def accepts(self, features: Floats, limits: Thresholds) -> bool:
        """Whether the view is familiar enough for a verdict."""
        _, other_plant, no_plant = self.kinds(features)
        return bool(
            other_plant <= limits.other_plant
            and no_plant <= _DOUBTED_SHARE * limits.no_leaf
            and self.likeness(features) >= limits.likeness
        )

    def likeness(self, features: Floats) -> float:
        return float((self.prototypes @ features).max() / (np.linalg.norm(features) + 1e-9))

    def to_bytes(self) -> bytes:
        return encode_matrix(
            np.vstack([self.kinds.weights, np.pad(self.prototypes, ((0, 0), (0, 1)))])
        )

    @classmethod
    def from_bytes(cls, content: bytes, feature_count: int) -> "Gate":
        matrix = decode_matrix(content, feature_count)
        if len(matrix) < 4:
            raise BundleError("the bundle's gate has too few rows")
        return cls(Linear(matrix[:3]), matrix[3:, :-1])


def softmax(logits: Floats) -> Floats:
    """Along the last axis."""
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True), np.float32)


def encode_matrix(matrix: Floats) -> bytes:
    """A float16 .npy file, which halves what a head update costs on a cellular link."""
    buffer = io.BytesIO()
    np.save(buffer, matrix.astype("<f2"))
    return buffer.getvalue()


def decode_matrix(content: bytes, feature_count: int) -> Floats:
    """Rows of one weight per feature and a bias."""
    try:
        matrix = np.lib.format.read_array(io.BytesIO(content)).astype(np.float32)
    except (ValueError, MemoryError) as error:
        raise BundleError(f"a matrix in the bundle is damaged: {error}") from error
    if matrix.shape[1:] != (feature_count + 1,) or not np.isfinite(matrix).all():
        raise BundleError(
            f"a matrix in the bundle does not fit the network's {feature_count} features"
        )
    return matrix
