"""picamera2 0.3.36 as far as the node uses it, with its traps. `Sensor` in rig.py directs it."""

import json
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import numpy  # noqa: F401 (as the real one does, which counts towards memory)
from PIL import Image

_FOLDER = Path(os.environ["FAKE_SENSOR"])
_STAGE = json.loads((_FOLDER / "stage.json").read_text())
if _STAGE.get("wrong_numpy"):
    raise ValueError("numpy.dtype size changed, may indicate binary incompatibility")


def _note(event, **details):
    with open(_FOLDER / "events.jsonl", "a") as events:
        print(json.dumps({"event": event, "pid": os.getpid(), **details}), file=events)


def _hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _note("hang")
    time.sleep(3600)


class CompletedRequest:
    def __init__(self, camera, image):
        self._camera, self._image = camera, image

    def make_image(self, name, width=None, height=None):
        """Unlike make_array, this puts each format's channels in their true order."""
        layout = self._camera._config[name]["format"]
        if layout not in ("RGB888", "BGR888", "XBGR8888", "XRGB8888"):
            raise RuntimeError(f"Stream format {layout} not supported for PIL images")
        return self._image

    def release(self):
        self._camera._buffers_out -= 1


class Picamera2:
    @staticmethod
    def global_camera_info():
        return [] if _STAGE.get("absent") else [{"Model": "imx708", "Num": 0}]

    def __init__(self, camera_num=0, verbose_console=None, tuning=None, allocator=None):
        self.global_camera_info()[camera_num]
        events = _FOLDER / "events.jsonl"
        opened = events.read_text().count('"open"') if events.exists() else 0
        self._scene = _STAGE["scenes"][opened % len(_STAGE["scenes"])]
        self._config, self._started, self._stuck_job = None, False, False
        self._buffers_out = self._blurred_frames = 0
        _note("open")

    @property
    def camera_controls(self):
        names = ["ExposureTime", "AnalogueGain"]
        if not _STAGE.get("fixed_focus"):
            names += ["AfMode", "AfTrigger", "LensPosition"]
        return dict.fromkeys(names, (0, 1, 0))

    @property
    def sensor_modes(self):
        raise OSError(12, "Cannot allocate memory")

    def create_still_configuration(self, main={}, buffer_count=1, controls={}):  # noqa: B006
        main = {"format": "BGR888", "size": (4608, 2592), **main}
        return {"main": main, "buffer_count": buffer_count, "controls": controls}

    def configure(self, camera_config):
        if self._config:
            raise OSError(12, "Cannot allocate memory")
        self._config = camera_config
        self.set_controls(camera_config["controls"])

    def set_controls(self, controls):
        for name in controls:
            if name not in self.camera_controls:
                raise RuntimeError(f"Control {name} is not advertised by libcamera")
        self._blurred_frames = int(bool({"LensPosition", "AfTrigger"} & set(controls)))
        _note("controls", **controls)

    def start(self, config=None, show_preview=False):
        self._started = True

    def autofocus_cycle(self, wait=None, signal_function=None):
        self.set_controls({"AfMode": 1, "AfTrigger": 0})
        self._stuck_job = bool(_STAGE.get("endless_focus"))
        self._finish_job(wait)
        return True

    def cancel_all_and_flush(self):
        self._stuck_job = False

    @contextmanager
    def captured_request(self, wait=None, flush=None):
        if self._scene == "hang" or self._buffers_out >= self._config["buffer_count"]:
            _hang()
        if self._scene == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        self._finish_job(wait)
        size = self._config["main"]["size"]
        image = Image.open(self._scene) if flush else Image.new("RGB", (8, 8))
        if flush and image.size != size:
            image = image.resize(size)
        if self._blurred_frames:
            self._blurred_frames -= 1
            image = image.resize((8, 8)).resize(size)
        self._buffers_out += 1
        request = CompletedRequest(self, image)
        try:
            yield request
        finally:
            request.release()

    def close(self):
        if _STAGE.get("hang_on_close"):
            _hang()
        _note("close")

    def _finish_job(self, wait):
        assert self._started and wait not in (0, False), "the real one would hang, or give a Job"
        if self._stuck_job:
            if wait in (None, True):
                _hang()
            raise TimeoutError

    def __enter__(self):
        return self

    def __exit__(self, exc_type, exc_val, exc_traceback):
        self.close()
