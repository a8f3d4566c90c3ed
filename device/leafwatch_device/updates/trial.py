"""Have a downloaded model tried in a process of its own, which may crash or hang."""

import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from leafwatch.updates.orders import Install
from leafwatch.updates.wire import Shadow
from leafwatch_device.updates.store import Store

SHADOW_FRAMES = 12
_SECONDS, _SECONDS_PER_FRAME = 600, 120

Areas = Sequence[tuple[float, float, float, float]]


@dataclass(frozen=True)
class Frame:
    """A recent whole picture, and how the node judges its camera's pictures."""

    picture: bytes
    leaves_across: float | None = None
    ignore: Areas = ()


class SavedFrame(Struct, frozen=True):
    path: str
    leaves_across: float | None
    ignore: Areas


class Task(Struct, frozen=True, kw_only=True):
    order: Install
    parcels: str
    models: list[str]
    """Those on the card; the last is in use."""
    frames: list[SavedFrame]
    out: str


class Finding(Struct, frozen=True, kw_only=True):
    problem: str = ""
    shadow: Shadow = Shadow()


class Trial:
    def __init__(self, store: Store, order: Install, frames: Iterable[Frame]) -> None:
        folder = store.folder / "trial"
        folder.mkdir(exist_ok=True)
        saved = []
        for number, frame in enumerate(frames):
            path = folder / f"{number}.jpg"
            path.write_bytes(frame.picture)
            saved.append(SavedFrame(str(path), frame.leaves_across, frame.ignore))
        task = Task(
            order=order,
            parcels=str(store.parcels),
            models=store.models,
            frames=saved,
            out=str(store.bundle(order.model_id)),
        )
        task_file = folder / "task.json"
        task_file.write_bytes(msgspec.json.encode(task))
        self._seconds = _SECONDS + _SECONDS_PER_FRAME * len(saved)
        self._deadline = time.monotonic() + self._seconds
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.proving", task_file],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )

    def finding(self) -> Finding | None:
        """None while the trial runs."""
        status = self._process.poll()
        if status is None:
            if time.monotonic() < self._deadline:
                return None
            self.stop()
            return Finding(problem=f"the model's test did not end within {self._seconds} s")
        output, _ = self._process.communicate()
        if status:
            return Finding(problem=f"the model crashed its test (exit status {status})")
        return msgspec.json.decode(output.splitlines()[-1], type=Finding)

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
