"""A few lines on a disease and what to look for, from `advice.toml`."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from leafwatch.diagnosis import Diagnosis, Status
from leafwatch_server.settings import plain


class Advice(msgspec.Struct, frozen=True):
    about: str
    look_for: str


def on(crop: str, diagnosis: Diagnosis) -> Advice | None:
    """Doubt gets advice on taking a better photo, never a disease's."""
    general = _by_crop()["general"]
    if diagnosis.status is not Status.DISEASED:
        return general.get(plain(diagnosis.status))
    # `pomegranate-fruit` and `Mango 2` are still pomegranate and mango.
    own = next((notes for name, notes in _by_crop().items() if name in plain(crop).split()), {})
    label = plain(diagnosis.label or "")
    return own.get(label) or general.get(label) or general["other"]


@cache
def _by_crop() -> dict[str, dict[str, Advice]]:
    text = files("leafwatch_server").joinpath("advice.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), dict[str, dict[str, Advice]])
