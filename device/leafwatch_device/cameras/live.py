"""A real camera, run in a process of its own: only a kill ends a capture that hangs."""

import socket
import subprocess
import sys
from contextlib import suppress

import msgspec

from leafwatch_device.cameras.camera import CameraError, Frame
from leafwatch_device.settings import CameraSettings

_CLOSE_SECONDS = 3


class LiveCamera:
    """The process lasts from a capture until `rest`, so the sensor is off between cycles."""

    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        self._worker: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def capture(self) -> Frame:
        process, channel = self._worker = self._worker or self._start()
        try:
            channel.sendall(b"?")
            with channel.makefile("rb") as replies:
                word, _, rest = replies.readline().decode().strip().partition(" ")
                if word == "frame" and len(content := replies.read(int(rest))) == int(rest):
                    return Frame(content)
            problem = rest if word == "error" else "its driver crashed"
        except TimeoutError:
            problem = f"it hung, and gave no frame in {self._settings.deadline_seconds:g} s"
        except OSError:
            problem = "its driver crashed"
        process.kill()
        self.rest()
        raise CameraError(f"the camera failed: {problem}")

    def rest(self) -> None:
        if self._worker:
            (process, channel), self._worker = self._worker, None
            channel.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_CLOSE_SECONDS)
            process.kill()  # picamera2's stop() and close() can hang too
            with suppress(subprocess.TimeoutExpired):  # stuck in the kernel: do not wait on it
                process.wait(_CLOSE_SECONDS)

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        ours.settimeout(self._settings.deadline_seconds)
        settings = msgspec.json.encode(self._settings).decode()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "leafwatch_device.cameras.worker", settings],
                stdin=theirs.fileno(),
                start_new_session=True,
            )
        return process, ours
