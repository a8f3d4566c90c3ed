"""Leaf photos in, diagnoses out: `leafwatch.load_model("mango").diagnose("leaf.jpg")`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leafwatch.errors import LeafwatchError

if TYPE_CHECKING:
    from pathlib import Path

    from leafwatch.pipeline.model import Model

__version__ = "0.1.0"
__all__ = ["LeafwatchError", "load_model"]


def load_model(name: str | Path = "any") -> Model:
    """A built-in model by name, or a bundle file. One model serves one thread."""
    # Imported here so that commands which judge no photo start without OpenCV and LiteRT.
    from leafwatch.bundle import find_bundle
    from leafwatch.pipeline.model import Model

    return Model(find_bundle(name))
