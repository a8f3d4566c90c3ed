"""ONNX files: ONNX Runtime gives the answers to match, and onnx2torch the way to TFLite."""

import ast
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from leafwatch.arrays import Floats
from leafwatch.errors import LeafwatchError
from leafwatch_converter.importing.options import NORMALISATIONS, Options, on_byte_scale
from leafwatch_converter.importing.source import Layout, Source, explained, find_layout

_INPUT_TYPES = {onnx.TensorProto.FLOAT: np.float32, onnx.TensorProto.UINT8: np.uint8}


def open_onnx(file: Path, options: Options) -> Source:
    model = _load(file)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if len(inputs) != 1:
        raise LeafwatchError(f"{file} has {len(inputs)} inputs: it must take one picture")
    name, picture = inputs[0].name, inputs[0].type.tensor_type
    shape = [axis.dim_value if axis.dim_value > 0 else None for axis in picture.shape.dim]
    metadata = {entry.key.lower(): _literal(entry.value) for entry in model.metadata_props}
    size = options.width_and_height
    if size is None and None in shape[1:] and "imgsz" in metadata:
        size = metadata["imgsz"][1], metadata["imgsz"][0]
    layout = find_layout(shape, size)
    if picture.elem_type not in _INPUT_TYPES:
        found = onnx.TensorProto.DataType.Name(picture.elem_type).lower()
        raise LeafwatchError(f"{file} takes {found} values: export it in float32")
    dtype = _INPUT_TYPES[picture.elem_type]
    for axis, length in zip(picture.shape.dim, layout.shape, strict=True):
        axis.dim_value = length
    if foreign := {f"{n.domain}.{n.op_type}" for n in model.graph.node if _is_foreign(n, model)}:
        raise LeafwatchError(f"{file} uses the unsupported operator {', '.join(sorted(foreign))}")
    with explained(f"{file} is not a valid ONNX model for an input of shape {layout.shape}"):
        session = onnxruntime.InferenceSession(model.SerializeToString(), _settings())

    def run(values: Floats) -> Floats:
        return np.asarray(session.run(None, {name: layout.batch(values).astype(dtype)})[0][0])

    ultralytics = metadata.get("author") == "Ultralytics"
    normalisation = NORMALISATIONS["unit"] if ultralytics else None
    if dtype is np.uint8:
        normalisation = NORMALISATIONS["none"]
    with explained(f"the metadata of {file} cannot be understood"):
        if "mean" in metadata and "std" in metadata:
            normalisation = on_byte_scale(metadata["mean"], metadata["std"])
        labels = _labels(metadata)
    return Source(
        run=run,
        lower=lambda: _lower(model, layout),
        layout=layout,
        labels=labels,
        normalisation=normalisation,
        centre_crop=1 if ultralytics else None,
    )


def _load(file: Path) -> Any:
    with explained(f"{file} is cut off, or is not an ONNX file"):
        model = onnx.load(file, "protobuf", load_external_data=False)
        if not (model.graph.output and model.opset_import):
            raise ValueError("it holds no whole graph")
    with explained(f"the weights file that belongs beside {file} is missing or cut off"):
        onnx.load_external_data_for_model(model, str(file.parent))
    return model


def _is_foreign(node: Any, model: Any) -> bool:
    local = {(function.domain, function.name) for function in model.functions}
    known = node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type)
    return not known and (node.domain, node.op_type) not in local


def _settings() -> Any:
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return settings


def _literal(text: str) -> Any:
    """Exporters write lists and tables into metadata as Python or JSON text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _labels(metadata: dict[str, Any]) -> list[str] | None:
    keys = "names", "labels", "classes", "class_names", "id2label"
    names = next((metadata[key] for key in keys if key in metadata), None)
    if isinstance(names, dict):
        return [str(names[number]) for number in sorted(names, key=int)]
    if isinstance(names, str):
        return [name.strip() for name in names.split("\n" if "\n" in names else ",")]
    return list(map(str, names)) if isinstance(names, list | tuple) else None


def _lower(model: Any, layout: Layout) -> bytes:
    from leafwatch_converter.importing.formats.onnx_operators import to_torch
    from leafwatch_converter.importing.formats.pytorch import Portable, lower, trace

    with explained("the ONNX model cannot be translated"):
        portable = Portable(to_torch(_folded(model)), layout)
        traced = trace(portable)
    return lower(traced, portable.example())


def _folded(model: Any) -> Any:
    """With its shape arithmetic worked out; the basic level keeps to standard operators."""
    settings = _settings()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        settings.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), settings)
        return onnx.shape_inference.infer_shapes(onnx.load(settings.optimized_model_filepath))
