"""Open a model in any of the formats that convert takes; a framework loads only when needed."""

import zipfile
from pathlib import Path
from typing import Any

from leafwatch.errors import LeafwatchError
from leafwatch_converter.importing.options import Options
from leafwatch_converter.importing.source import Source, explained

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth")
_ACCEPTED = "an .onnx, .pt2, .tflite or .skops file, or a timm name with --weights"


def open_model(model: Any, options: Options) -> Source:
    """`model` is a file, a timm name, a torch module or program, or a scikit-learn estimator."""
    if options.weights:
        from leafwatch_converter.importing.formats.pytorch import open_timm

        return open_timm(str(model), Path(options.weights), options)
    if isinstance(model, str | Path):
        return _open_file(Path(model), options)
    if hasattr(model, "get_params"):
        from leafwatch_converter.importing.formats.scikit_learn import open_estimator

        return open_estimator(model)
    from leafwatch_converter.importing.formats.pytorch import open_module

    return open_module(model, options)


def _open_file(file: Path, options: Options) -> Source:
    if not file.is_file():
        raise LeafwatchError(f"there is no file {file}: give {_ACCEPTED}")
    if not file.stat().st_size:
        raise LeafwatchError(f"{file} is empty")
    match file.suffix.lower():
        case ".onnx":
            from leafwatch_converter.importing.formats.onnx_files import open_onnx

            return open_onnx(file, options)
        case ".tflite":
            from leafwatch_converter.importing.formats.tflite_files import open_tflite

            return open_tflite(file, options)
        case ".pt2":
            from leafwatch_converter.importing.formats.pytorch import load_program

            return open_model(load_program(file, options), options)
        case ".skops":
            from leafwatch_converter.importing.formats.scikit_learn import load_skops

            return open_model(load_skops(file, options), options)
        case suffix if suffix in _PICKLES:
            return open_model(_unpickle(file, options), options)
    raise LeafwatchError(f"{file} is not a kind of model that can be converted: give {_ACCEPTED}")


def _unpickle(file: Path, options: Options) -> Any:
    if not options.allow_pickle:
        raise LeafwatchError(
            f"{file} is a pickle, which runs code when it is loaded: "
            f"add --allow-pickle if you trust it, or give {_ACCEPTED}"
        )
    with explained(f"{file} cannot be loaded: it is cut off, or needs code that is not here"):
        if zipfile.is_zipfile(file) or file.suffix.lower() in (".pt", ".pth"):
            import torch

            return torch.load(file, "cpu", weights_only=False)
        import joblib

        return joblib.load(file)
