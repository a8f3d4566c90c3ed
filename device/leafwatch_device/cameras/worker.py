"""The camera's process: for each byte on its socket, it answers with one JPEG or one error."""

import io
import json
import math
import os
import signal
import socket
import sys
from collections.abc import Generator
from contextlib import closing
from types import SimpleNamespace

from PIL import Image

_SETTLE_FRAMES = 8
"""Automatic exposure and white balance need these, and so does a lens that has just moved."""
_MANUAL_FOCUS = 0


def pi_frames(settings: SimpleNamespace) -> Generator[Image.Image, None, None]:
    """One configuration for good: mode switches exhaust a Zero 2 W's camera memory."""
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:ERROR")
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise RuntimeError(
            f"{error}. Run `sudo apt install python3-picamera2`, "
            "and make the virtual environment with --system-site-packages"
        ) from error
    except ValueError as error:
        raise RuntimeError(
            "picamera2 needs the system's NumPy, and pip has installed another: "
            "run `pip uninstall numpy` in the virtual environment"
        ) from error
    if settings.device >= len(Picamera2.global_camera_info()):
        raise RuntimeError(
            "none was found. Check the ribbon cable, then `rpicam-hello --list-cameras`"
        )
    with Picamera2(settings.device) as camera:
        can_focus = "AfMode" in camera.camera_controls
        controls: dict[str, float] = {}
        if settings.focus_metres and can_focus:
            controls |= {"AfMode": _MANUAL_FOCUS, "LensPosition": 1 / settings.focus_metres}
        if settings.exposure_ms:
            microseconds = round(settings.exposure_ms * 1000)
            controls |= {"ExposureTime": microseconds, "AnalogueGain": settings.gain}
        # Despite its name, BGR888 is red, green, blue in memory, and has no fourth channel.
        stream = {"size": (settings.width, settings.height), "format": "BGR888"}
        camera.configure(camera.create_still_configuration(main=stream, controls=controls))
        camera.start()
        while True:
            if can_focus and not settings.focus_metres:
                try:
                    camera.autofocus_cycle(wait=settings.deadline_seconds / 2)
                except TimeoutError:  # the job would stay queued, ahead of every capture
                    camera.cancel_all_and_flush()
            for _ in range(_SETTLE_FRAMES):
                with camera.captured_request(wait=settings.deadline_seconds):
                    pass
            with camera.captured_request(wait=settings.deadline_seconds, flush=True) as request:
                image = request.make_image("main")
            yield image


def usb_frames(settings: SimpleNamespace) -> Generator[Image.Image, None, None]:
    import cv2

    camera = cv2.VideoCapture(settings.device)
    try:
        if not camera.isOpened():
            raise RuntimeError(
                f"device {settings.device} cannot be opened. See `v4l2-ctl --list-devices`, "
                "and that this user is in the group video"
            )
        # Left to choose, OpenCV 4.11 takes BGR from a camera that has it, and returns one long row.
        for encoding in (cv2.VideoWriter.fourcc(*"MJPG"), cv2.VideoWriter.fourcc(*"YUYV")):
            camera.set(cv2.CAP_PROP_FOURCC, encoding)
            if camera.get(cv2.CAP_PROP_FOURCC) == encoding:
                break
        camera.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width)
        camera.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height)
        if settings.exposure_ms:
            camera.set(cv2.CAP_PROP_AUTO_EXPOSURE, 1)  # V4L2's manual mode
            camera.set(cv2.CAP_PROP_EXPOSURE, settings.exposure_ms * 10)
        if settings.usb_focus is not None:
            camera.set(cv2.CAP_PROP_AUTOFOCUS, 0)
            camera.set(cv2.CAP_PROP_FOCUS, settings.usb_focus)
        while True:
            for _ in range(_SETTLE_FRAMES):  # the driver's buffers hold stale frames, too
                camera.grab()
            delivered, pixels = camera.read()
            if not delivered:
                raise RuntimeError("it gave no frame. Check its cable and power")
            yield Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels))
    finally:
        camera.release()


def main() -> None:
    # Plain JSON: importing the settings would load OpenCV into this process as well.
    settings = SimpleNamespace(**json.loads(sys.argv[1]))
    frames = (usb_frames if settings.kind == "usb" else pi_frames)(settings)
    patience = math.ceil(settings.deadline_seconds) + 5
    with socket.socket(fileno=0) as channel, closing(frames):
        while channel.recv(1):
            signal.alarm(patience)  # so that a hang ends even if the daemon has been killed
            try:
                image, file = next(frames), io.BytesIO()
                if settings.rotation:
                    image = image.rotate(-settings.rotation, expand=True)
                image.save(file, "JPEG", quality=93)
                reply = b"frame %d\n%b" % (file.tell(), file.getvalue())
            except Exception as error:
                reply = f"error {' '.join(str(error).split()) or type(error).__name__}\n".encode()
            channel.sendall(reply)
            signal.alarm(0)
        signal.alarm(patience)


if __name__ == "__main__":
    main()
