"""Train, convert, quantize and verify Leafwatch models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leafwatch_converter.importing.conversion import convert
    from leafwatch_converter.importing.features import extract_features

__all__ = ["convert", "extract_features"]
_HOMES = {"convert": "conversion", "extract_features": "features"}


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that each command imports only what it needs."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.importing.{_HOMES[name]}"), name)
