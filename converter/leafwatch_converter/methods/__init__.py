"""Train the five published methods. Each module has its `Options` and a `train(job, options)`."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Literal, get_args, get_origin

import msgspec

from leafwatch.bundle import Bundle
from leafwatch.errors import LeafwatchError
from leafwatch.methods import NAMES
from leafwatch_converter.job import Job, Trainer

__all__ = ["NAMES", "read_options", "trainer"]


def trainer(name: str) -> Trainer:
    def train(job: Job) -> Bundle:
        bundle: Bundle = _module(name).train(job, read_options(name, job.options))
        return bundle

    return train


def read_options(name: str, given: Mapping[str, str]) -> msgspec.Struct:
    """A method's options from the words that were typed, or an error that names the wrong one."""
    kind = _module(name).Options
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for key, value in given.items():
        if key not in types:
            raise LeafwatchError(f"{name} has no option {key!r}: it has {', '.join(types)}")
        if get_origin(types[key]) is Literal and value not in (choices := get_args(types[key])):
            raise LeafwatchError(
                f"{name}'s {key} cannot be {value!r}: choose from {', '.join(choices)}"
            )
    try:
        options: msgspec.Struct = msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise LeafwatchError(f"an option of {name} is wrong: {error}") from error
    return options


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name.replace('-', '_')}")
