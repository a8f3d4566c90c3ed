"""Turn a view into class probabilities and masks, for each kind of model a bundle can hold."""

from collections.abc import Callable
from importlib import import_module

from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import FeatureHead, LinearHead, Method, PictureClassifier
from leafwatch.pipeline.network import Linear, Reading, View, decode_matrix, softmax
from leafwatch.pipeline.tflite import Graph, PictureGraph

Reader = Callable[[View], Reading]


def load_reader(bundle: Bundle, feature_count: int) -> Reader:
    """The bundle's classifier, with its segmenter if it brings one."""
    match kind := bundle.manifest.classifier:
        case LinearHead():
            head = Linear(decode_matrix(bundle.part("head"), feature_count))
            return lambda view: Reading(head(view.features), view.masks)
        case FeatureHead():
            graph = Graph(bundle.part("head"))
            return lambda view: Reading(graph.run(view.features)[0], view.masks)
        case PictureClassifier():
            classifier = PictureGraph(bundle.part("classifier"), kind.input)

            def read(view: View) -> Reading:
                scores = classifier.run(view.pixels)[0].ravel()
                return Reading(softmax(scores) if kind.output == "logits" else scores, view.masks)

            return read
        case Method():
            reader: Reader = import_module("leafwatch.methods").load_method(bundle)
            return reader
