"""The node's models on its card. One atomic write of one small file makes every change."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from leafwatch.bundle import SUFFIX
from leafwatch.files import write_atomically
from leafwatch.updates.orders import Install
from leafwatch.updates.wire import MOST_DETAIL, Progress, Shadow, Stage

KEPT_MODELS = 3
_KEPT_ENDINGS = 8

log = logging.getLogger(__name__)


class Installed(Struct, frozen=True):
    serial: int
    model_id: str
    successes: int = 0
    crashes: int = 0
    in_use: bool = False
    """Set while a new model works on a frame, so that it is blamed if the whole node goes down."""


class Job(Struct, frozen=True, kw_only=True):
    """The order that is being carried out."""

    order: Install
    wants_shadow: bool
    stage: Stage = Stage.DOWNLOADING
    detail: str = ""
    shadow: Shadow | None = None
    trials: int = 0
    damaged: int = 0


class State(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    base: str
    """The model in the node's settings, which runs when none is installed."""
    highest_serial: int = 0
    installed: tuple[Installed, ...] = ()
    """The last is in use, and those before it are what it falls back to."""
    job: Job | None = None
    endings: tuple[Progress, ...] = ()
    """What became of the latest orders that are neither installed nor under way."""


class Store:
    def __init__(self, folder: Path, base: str) -> None:
        self.folder = folder
        self.parcels = folder / "parcels"
        self._file = folder / "state.json"
        self.state = State(base=base)
        try:
            self.state = msgspec.json.decode(self._file.read_bytes(), type=State)
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            log.error("%s is damaged (%s); using the model %s", self._file, error, base)
        if self.state.base != base:
            for model in self.state.installed:
                self.end(model.serial, Stage.REVERTED, "the node's settings name another model")
            self.change(base=base)

    @property
    def model(self) -> str:
        """The name or file of the model to diagnose with."""
        return self.models[-1]

    @property
    def models(self) -> list[str]:
        return [self.state.base, *(str(self.bundle(m.model_id)) for m in self.state.installed)]

    def bundle(self, model_id: str) -> Path:
        return self.folder / "bundles" / f"{model_id}{SUFFIX}"

    def progress(self, serial: int) -> Progress:
        job = self.state.job
        if job and job.order.serial == serial:
            return Progress(serial=serial, stage=job.stage, detail=job.detail, shadow=job.shadow)
        if any(model.serial == serial for model in self.state.installed):
            return Progress(serial=serial, stage=Stage.ACTIVE)
        unknown = Progress(serial=serial, stage=Stage.UNKNOWN)
        return next((end for end in self.state.endings if end.serial == serial), unknown)

    def change(self, **fields: Any) -> None:
        state = replace(self.state, **fields)
        if state != self.state:
            write_atomically(self._file, msgspec.json.encode(state))
            self.state = state

    def change_job(self, **fields: Any) -> None:
        assert self.state.job
        self.change(job=replace(self.state.job, **fields))

    def change_active(self, **fields: Any) -> None:
        *earlier, active = self.state.installed
        self.change(installed=(*earlier, replace(active, **fields)))

    def switch(self) -> None:
        """Start to use the job's model."""
        assert self.state.job
        order = self.state.job.order
        installed = (*self.state.installed, Installed(order.serial, order.model_id))
        self.change(job=None, installed=installed[-KEPT_MODELS:])
        self.sweep()

    def end(self, serial: int, stage: Stage, detail: str = "") -> None:
        """Give up an order for good, whether it is under way, installed, or yet to arrive."""
        state = self.state
        ending = Progress(serial=serial, stage=stage, detail=detail[:MOST_DETAIL])
        endings = (*(end for end in state.endings if end.serial != serial), ending)
        self.change(
            highest_serial=max(state.highest_serial, serial),
            job=None if state.job and state.job.order.serial == serial else state.job,
            installed=tuple(model for model in state.installed if model.serial != serial),
            endings=endings[-_KEPT_ENDINGS:],
        )
        self.sweep()

    def sweep(self) -> None:
        """Delete the bundles and downloads that nothing refers to."""
        kept = {self.bundle(model.model_id) for model in self.state.installed}
        if job := self.state.job:
            kept.add(self.bundle(job.order.model_id))
            kept.update(self.parcels / parcel.packed_sha256 for parcel in job.order.parcels)
        for path in {*self.folder.glob("*/*"), *self.folder.glob(".*.draft")} - kept:
            with suppress(OSError):
                path.unlink()
