"""PyTorch modules, exported programs and timm networks."""

import copy
import io
import json
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import make_fx

from leafwatch.arrays import Floats
from leafwatch.errors import LeafwatchError
from leafwatch_converter.importing.formats.tflite_files import require_built_in_operators
from leafwatch_converter.importing.options import Options, on_byte_scale
from leafwatch_converter.importing.source import Layout, Source, explained, find_layout
from leafwatch_converter.tflite.draft import Draft
from leafwatch_converter.tflite.lowering import to_tflite


class Portable(nn.Module):
    """A network with one output, and channels last on both sides as TFLite's kernels like."""

    def __init__(self, network: Callable[[Tensor], Any], layout: Layout) -> None:
        super().__init__()
        self.network, self.layout = network, layout

    def train(self, mode: bool = True) -> Self:
        """Leaves the network alone: an exported program refuses to change its mode."""
        self.training = mode
        return self

    def forward(self, pictures: Tensor) -> Tensor:
        output = self.network(
            pictures if self.layout.channels_last else pictures.permute(0, 3, 1, 2)
        )
        while not isinstance(output, Tensor):
            output = next(iter(output.values() if isinstance(output, Mapping) else output))
        if output.ndim == 4 and output.shape[1] < output.shape[3]:
            return output.permute(0, 2, 3, 1)
        return output

    def example(self) -> Tensor:
        return torch.zeros(1, self.layout.height, self.layout.width, 3)


@torch.no_grad()
def trace(portable: Portable) -> nn.Module:
    """The operators that one real run calls.

    onnx2torch reads sizes and axes out of tensors, which torch.export cannot follow.
    """
    # Traced after dispatch, a resize would fall apart into gathers that XNNPACK cannot run.
    tracer = make_fx(portable, pre_dispatch=True, _error_on_data_dependent_ops=False)
    traced: torch.fx.GraphModule = tracer(portable.example())
    traced.graph.eliminate_dead_code()  # the reading itself, whose results are now constants
    traced.recompile()
    return traced


def lower(module: nn.Module, example: Tensor) -> bytes:
    """`to_tflite`, naming the operator if that is what stops it."""
    with explained("the model cannot be translated to TFLite"):
        try:
            content = to_tflite(module, example)
        except Exception as error:
            if named := re.search(r"Lowering not found: (\S+)", str(error)):
                raise LeafwatchError(
                    f"the model uses the unsupported operator {named[1]}, which TFLite lacks"
                ) from error
            raise
    require_built_in_operators(Draft(content))
    return content


def open_module(model: Any, options: Options) -> Source:
    if isinstance(model, ExportedProgram):
        return _source(model.module(), find_layout(_input_shape(model), options.width_and_height))
    if isinstance(model, torch.jit.ScriptModule) or not isinstance(model, nn.Module):
        raise LeafwatchError(
            f"a {type(model).__name__} cannot be converted: export the network with torch.export "
            "or to ONNX, or give weights alone as `leafwatch convert TIMM_NAME --weights FILE`"
        )
    return _with_timm_settings(copy.deepcopy(model), getattr(model, "pretrained_cfg", {}), options)


def open_timm(name: str, weights: Path, options: Options) -> Source:
    import timm

    name = name.removeprefix("timm/")
    if ":" in name or not timm.is_model(name):
        raise LeafwatchError(f"--weights goes with a timm name, and timm has no model {name!r}")
    state = _load_weights(weights, options)
    with explained(f"{weights} does not hold the weights of {name}"):
        head = timm.get_pretrained_cfg(name).classifier
        last = state.get(f"{head if isinstance(head, str) else head[0]}.weight")
        network = timm.create_model(name, num_classes=None if last is None else len(last))
        network.load_state_dict(state)
    card: dict[str, Any] = {}
    if (beside := weights.with_name("config.json")).is_file():  # as timm saves for a model hub
        with explained(f"{beside} cannot be read"):
            card = json.loads(beside.read_bytes())
            card = card if card.get("architecture") == name.split(".")[0] else {}
    settings = network.pretrained_cfg | card.get("pretrained_cfg", {})
    return replace(_with_timm_settings(network, settings, options), labels=card.get("label_names"))


def load_program(file: Path, options: Options) -> ExportedProgram:
    with explained(f"{file} is cut off, or was not saved by torch.export.save"):
        with zipfile.ZipFile(file) as archive:
            pickled = next((n for n in archive.namelist() if _is_pickle(archive, n)), None)
        if pickled and not options.allow_pickle:
            raise LeafwatchError(
                f"{file} holds more than tensors ({pickled}), and may run code when it is loaded: "
                "add --allow-pickle if you trust it"
            )
        with file.open("rb") as stream:
            return torch.export.load(stream)


def _is_pickle(archive: zipfile.ZipFile, name: str) -> bool:
    """Whether torch would unpickle, or link, this member of a .pt2 file without restriction."""
    if name.endswith("_config.json"):
        return any(part["use_pickle"] for part in json.loads(archive.read(name))["config"].values())
    if name.endswith(".pt") and (content := archive.read(name)):
        return bool(torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content)))
    return "aotinductor" in name


def _load_weights(file: Path, options: Options) -> dict[str, Tensor]:
    if not file.is_file():
        raise LeafwatchError(f"there is no weights file {file}")
    with explained(f"{file} is cut off, or is not a weights file"):
        if file.suffix.lower() == ".safetensors":
            from safetensors.torch import load_file

            return load_file(file)
        if not options.allow_pickle and torch.serialization.get_unsafe_globals_in_checkpoint(file):
            raise LeafwatchError(
                f"{file} is a pickle of more than tensors, which runs code when it is loaded: "
                "add --allow-pickle if you trust it"
            )
        saved = torch.load(file, "cpu", weights_only=not options.allow_pickle)
        keys = "state_dict_ema", "state_dict", "model_state_dict", "model"
        state = next((saved[key] for key in keys if key in saved), saved)
        return {key.removeprefix("module."): value for key, value in state.items()}


def _input_shape(program: ExportedProgram) -> list[int | None]:
    names = program.graph_signature.user_inputs
    if len(names) != 1:
        raise LeafwatchError(f"the model has {len(names)} inputs: it must take one picture")
    for node in program.graph.nodes:
        formal = getattr(getattr(node.target, "_schema", None), "arguments", ())
        given = zip(formal, node.args, strict=False)
        if any(name.name in ("train", "training") and value is True for name, value in given):
            raise LeafwatchError(
                "the model was exported in training mode: call .eval() before torch.export.export"
            )
    (picture,) = (node for node in program.graph.nodes if node.name in names)
    return [length if isinstance(length, int) else None for length in picture.meta["val"].shape]


def _with_timm_settings(network: nn.Module, settings: dict[str, Any], options: Options) -> Source:
    usual = settings.get("input_size")
    size = options.width_and_height or (usual and (usual[2], usual[1]))
    source = _source(network.cpu().float().eval(), find_layout((1, 3, None, None), size))
    if "mean" not in settings:
        return source
    normalisation = on_byte_scale(settings["mean"], settings["std"])
    return replace(source, normalisation=normalisation, centre_crop=settings.get("crop_pct"))


def _source(network: nn.Module, layout: Layout) -> Source:
    portable = Portable(network, layout)

    @torch.no_grad()
    def run(picture: Floats) -> Floats:
        output: Floats = portable(torch.from_numpy(picture)[None])[0].numpy()
        return output

    return Source(run=run, lower=lambda: lower(portable, portable.example()), layout=layout)
