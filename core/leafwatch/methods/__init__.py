"""Five published methods as a node runs them: image steps in code, learned parts as TFLite."""

from collections.abc import Callable
from importlib import import_module

from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import Method
from leafwatch.errors import BundleError
from leafwatch.pipeline.network import Reading, View

NAMES = ("kmeans-svm", "alexnet", "frcnnet", "sidnet-bgwo", "hobinm-anfis")
"""Each has a module of its name here, and another in the converter."""


def load_method(bundle: Bundle) -> Callable[[View], Reading]:
    """The classifier of a bundle that was trained by a published method."""
    method = bundle.manifest.classifier
    assert isinstance(method, Method)
    if method.name not in NAMES:
        raise BundleError(f"this Leafwatch has no method {method.name!r}: upgrade Leafwatch")
    try:
        module = import_module(f"{__name__}.{method.name.replace('-', '_')}")
    except ModuleNotFoundError as error:
        raise BundleError(
            f"the method {method.name} needs the module {error.name}. "
            'In Leafwatch\'s folder, run: pip install ".[methods]"'
        ) from error
    reader: Callable[[View], Reading] = module.load(bundle)
    return reader
