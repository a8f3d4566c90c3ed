"""TFLite files that were made elsewhere."""

import zipfile
from pathlib import Path

from leafwatch.errors import LeafwatchError
from leafwatch.pipeline.tflite import Graph
from leafwatch_converter.importing.labels import parse_labels
from leafwatch_converter.importing.options import Normalisation, Options
from leafwatch_converter.importing.source import Source, explained, find_layout
from leafwatch_converter.tflite.draft import Draft

_INTEGERS = {"int4", "int8", "uint8"}


def open_tflite(file: Path, options: Options) -> Source:
    content = file.read_bytes()
    if content[4:8] != b"TFL3":
        raise LeafwatchError(f"{file} is not a TFLite file")
    with explained(f"{file} is cut off or damaged"):
        draft = Draft(content)
        # Each operator's input and weights, as (type, whether constant).
        operands = [
            {(draft.type(tensor), draft.values(tensor) is not None) for tensor in op.inputs[:2]}
            for op in draft.operators
        ]
    require_built_in_operators(draft)
    if any(("float32", False) in given and ("int8", True) in given for given in operands):
        raise LeafwatchError(
            f"{file} is dynamic-range quantized, which gives garbage on tflite-runtime: "
            "convert the float model that it was made from"
        )
    if len(draft.inputs) != 1:
        raise LeafwatchError(f"{file} has {len(draft.inputs)} inputs: it must take one picture")
    layout = find_layout(draft.shape(draft.inputs[0]), options.width_and_height)
    quantized = any(kind in _INTEGERS for given in operands for kind, _ in given)
    if quantized and options.precision != "int8":
        raise LeafwatchError(f"{file} is already quantized, and cannot become {options.precision}")
    graph = Graph(content)
    takes_bytes = draft.type(draft.inputs[0]) == "uint8"
    return Source(
        run=lambda picture: graph.run(layout.batch(picture)[0])[0],
        lower=lambda: content,
        layout=layout,
        quantized=quantized,
        labels=_packed_labels(file),
        normalisation=_of_bytes(*draft.quantization(draft.inputs[0])) if takes_bytes else None,
    )


def require_built_in_operators(draft: Draft) -> None:
    kinds = {draft.kind(operator) for operator in draft.operators}
    if foreign := sorted(kind for kind in kinds if kind.startswith(("CUSTOM", "STABLEHLO"))):
        raise LeafwatchError(
            f"the model needs the unsupported operator {', '.join(foreign)}, which nodes lack"
        )


def _of_bytes(scale: float, zero: int) -> Normalisation:
    """An input of unsigned bytes is meant to get the picture's own."""
    deviation = 1 / (scale or 1)
    return (zero, zero, zero), (deviation, deviation, deviation)


def _packed_labels(file: Path) -> list[str] | None:
    """TFLite's metadata tools append the label file as a zip archive."""
    if not zipfile.is_zipfile(file):
        return None
    with explained(f"the files packed into {file} are damaged"), zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if name.endswith(".txt")]
        return parse_labels(archive.read(names[0]), names[0]) if names else None
