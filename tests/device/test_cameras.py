"""The Pi and USB cameras in their own process, and the watched folder."""

import ast
import importlib.machinery
import os
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from leafwatch.diagnosis import Status
from leafwatch.photos import Photo
from leafwatch_device.cameras import folder as folder_module
from leafwatch_device.cameras.camera import CameraError
from leafwatch_device.cameras.folder import FolderCamera
from leafwatch_device.cameras.live import LiveCamera
from leafwatch_device.settings import CameraSettings
from leafwatch_device.storage.outbox import Outbox
from tests.broker import wait_until
from tests.device.rig import DARK, FAKES, SMALL, Sensor, leaf, moment, record


def one_frame(**settings):
    camera = LiveCamera(CameraSettings(**SMALL, **settings))
    try:
        return Photo(camera.capture().content).pixels().astype(int)
    finally:
        camera.rest()


def is_the_leaf(pixels):
    """Swapped channels or a blurred frame would differ by several times as much."""
    return np.abs(pixels - Photo(leaf()).pixels()).mean() < 4


def is_gone(pid):
    return not Path(f"/proc/{pid}").exists()


@pytest.fixture
def sensor(tmp_path, monkeypatch):
    def stage(*scenes, **quirks):
        staged = Sensor(tmp_path, *scenes, **quirks)
        for name, value in staged.env.items():
            monkeypatch.setenv(name, value)
        return staged

    return stage


@pytest.mark.parametrize("quirk", ["none", "fixed_focus", "endless_focus", "hang_on_close"])
def test_a_frame_is_sharp_and_in_true_colour_and_its_process_ends(sensor, quirk):
    staged = sensor(**{quirk: True})
    assert is_the_leaf(one_frame())
    assert is_gone(staged.events("open")[0]["pid"])


def test_focus_and_exposure_can_be_locked(sensor):
    staged = sensor()
    assert is_the_leaf(np.rot90(one_frame(focus_metres=0.5, exposure_ms=4, gain=2, rotation=90)))
    (controls,) = staged.events("controls")
    assert (controls["AfMode"], controls["LensPosition"]) == (0, 2)
    assert (controls["ExposureTime"], controls["AnalogueGain"]) == (4000, 2)


def test_a_focus_lock_is_harmless_on_a_fixed_focus_module(sensor):
    sensor(fixed_focus=True)
    assert is_the_leaf(one_frame(focus_metres=0.5))


@pytest.mark.parametrize(
    ("scene", "quirks", "complaint"),
    [
        ("crash", {}, "crashed"),
        ("hang", {"absent": True}, "ribbon cable"),
        ("hang", {"wrong_numpy": True}, "system's NumPy"),
    ],
)
def test_a_broken_camera_names_its_cause(sensor, scene, quirks, complaint):
    sensor(scene, **quirks)
    with pytest.raises(CameraError, match=complaint):
        one_frame()


def test_a_hung_camera_is_reported_and_the_next_cycle_captures(broker, peer, make_node, sensor):
    staged = sensor("hang", *[leaf()] * 50)
    node = make_node(broker.port, camera={**SMALL, "deadline_seconds": 5})
    node.start()
    wait_until(lambda: Status.HEALTHY in [found.diagnosis.status for found in peer.records()])
    first = peer.records()[0].diagnosis
    assert first.status is Status.ERROR and "hung" in first.reason
    assert "hung" in " ".join(peer.wait_for_heartbeat(lambda beat: beat.problems).problems)
    assert is_gone(staged.events("open")[0]["pid"])


@pytest.mark.parametrize(("retries", "status"), [(1, Status.UNUSABLE), (2, Status.HEALTHY)])
def test_an_unusable_frame_is_retried_then_reported(
    broker, peer, make_node, sensor, retries, status
):
    sensor(DARK, DARK, leaf())
    node = make_node(broker.port, camera={**SMALL, "retries": retries})
    assert node.call("run", "--once").returncode == 0
    assert [found.diagnosis.status for found in peer.records()] == [status]


def test_opencv_frames_come_in_true_colour(tmp_path):
    video = str(tmp_path / "camera.avi")
    writer = cv2.VideoWriter(
        video, cv2.CAP_OPENCV_MJPEG, cv2.VideoWriter.fourcc(*"MJPG"), 5, (384, 384)
    )
    for _ in range(12):
        writer.write(cv2.cvtColor(Photo(leaf()).pixels(), cv2.COLOR_RGB2BGR))
    writer.release()
    assert is_the_leaf(one_frame(kind="usb", device=video))
    with pytest.raises(CameraError, match="cannot be opened"):
        one_frame(kind="usb", device=str(tmp_path / "absent"))


def test_the_fake_takes_no_call_that_picamera2_would_refuse():
    real = importlib.machinery.PathFinder.find_spec("picamera2")
    if not real:
        pytest.skip("picamera2's source is absent: pip install --no-deps picamera2==0.3.36")

    def methods(*files):
        return {
            (kind.name, method.name): [argument.arg for argument in method.args.args]
            for file in files
            for kind in ast.parse(file.read_text()).body
            if isinstance(kind, ast.ClassDef)
            for method in kind.body
            if isinstance(method, ast.FunctionDef)
        }

    theirs = methods(*(Path(real.origin).with_name(f) for f in ("picamera2.py", "request.py")))
    for (kind, name), arguments in methods(FAKES / "picamera2.py").items():
        if not name.startswith("_"):
            assert [a for a in theirs[kind, name] if a in arguments] == arguments, name


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """A folder, and a function that looks at it as a newly started node would."""
    monkeypatch.setattr(folder_module, "_QUIET_SECONDS", 0)
    folder = tmp_path / "photos"
    folder.mkdir()

    def look():
        outbox = Outbox(tmp_path)
        frames = []
        for frame in iter(FolderCamera(folder, outbox).capture, None):
            outbox.add(record(), moment(), frame.seen)
            frames.append(frame)
        return frames

    return folder, look


def test_each_photo_is_taken_once_across_restarts_and_again_if_replaced(watched):
    folder, look = watched
    (folder / "row 2").mkdir()
    for name in ("a.jpg", "row 2/a.JPG", "._a.jpg", "Thumbs.db", os.fsdecode(b"caf\xe9.jpg")):
        (folder / name).write_bytes(leaf())
    os.mkfifo(folder / "pipe.jpg")
    assert {frame.source for frame in look()} == {"a.jpg", "row 2/a.JPG", "caf\\udce9.jpg"}
    os.utime(folder / "a.jpg", (1, 1))
    assert look() == []
    (folder / "a.jpg").write_bytes(leaf(seed=2))
    assert [frame.content for frame in look()] == [leaf(seed=2)]


def test_a_half_written_photo_waits_without_holding_up_others(watched):
    folder, look = watched
    (folder / "slow.jpg").write_bytes(leaf()[:9000])
    (folder / "whole.jpg").write_bytes(leaf())
    assert [frame.source for frame in look()] == ["whole.jpg"]
    (folder / "slow.jpg").write_bytes(leaf())
    assert [frame.content for frame in look()] == [leaf()]


def test_a_photo_that_stays_cut_off_is_reported_once(watched, monkeypatch):
    folder, look = watched
    (folder / "cut.jpg").write_bytes(leaf()[:9000])
    later = time.time() + 600
    monkeypatch.setattr(time, "time", lambda: later)
    (frame,) = look()
    assert "cut off" in frame.problem and look() == []


def test_an_oversized_file_is_refused_without_being_read(watched):
    folder, look = watched
    (folder / "huge.tif").touch()
    os.truncate(folder / "huge.tif", 10**11)
    assert ["past the limit" in frame.problem for frame in look()] == [True]


def test_a_photo_that_keeps_killing_the_node_is_given_up(broker, peer, make_node):
    node = make_node(broker.port)
    node.add_photo("huge.jpg", leaf())
    node.state.mkdir()
    frame = FolderCamera(node.photos, Outbox(node.folder)).capture()
    (node.state / "examining").write_text(frame.seen.digest * 3)
    node.call("run", "--once")
    assert "died 3 times" in peer.records()[0].diagnosis.reason
