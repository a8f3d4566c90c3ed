"""`node check` and `node aim`, as a technician runs them."""

import base64
import json
import re
import urllib.error
import urllib.request

import cv2
import pytest

from leafwatch.photos import Photo, encode_jpeg
from tests.broker import Mosquitto, free_port
from tests.device.rig import Sensor, certificate, leaf, tls_broker


def verdicts(output):
    return {part: verdict for verdict, part in re.findall(r"^(ok|warn|FAIL) +(\w+)", output, re.M)}


def test_a_sound_node_passes_every_check_beside_its_daemon(broker, peer, make_node, tmp_path):
    camera, sms = {"width": 384, "height": 384}, {"numbers": ["+915550100"]}
    node = make_node(broker.port, camera=camera, sms=sms, schedule={"interval_seconds": 999})
    node.env |= {**Sensor(tmp_path).env, "FAKE_MODEM": str(tmp_path)}
    node.start()
    assert peer.wait_for_heartbeat(lambda beat: beat.model)
    done = node.call("check")
    assert done.returncode == 0 and "62%" in done.stdout, done.stdout
    parts = ("settings", "model", "camera", "disk", "modem", "collector", "clock")
    assert all(verdicts(done.stdout)[part] == "ok" for part in parts)


def test_each_failure_comes_with_a_remedy(make_node, tmp_path):
    node = make_node(free_port(), model="papaya", camera={}, sms={"numbers": ["+915550100"]})
    node.env |= Sensor(tmp_path, absent=True).env
    node.state.write_text("a file in the folder's place")
    done = node.call("check")
    failed = [part for part, verdict in verdicts(done.stdout).items() if verdict == "FAIL"]
    assert done.returncode == 1 and failed == ["model", "camera", "disk", "modem", "collector"]
    assert len(re.findall(r"^FAIL.*\n +Remedy: \w", done.stdout, re.M)) == 5


def test_a_wrong_clock_is_measured_against_the_collector(broker, peer, make_node):
    node = make_node(broker.port)
    node.skew_clock(-3 * 3600)
    assert "-180 minutes" in node.call("check").stdout


def test_a_broker_without_a_collector_is_not_a_round_trip(broker, make_node):
    done = make_node(broker.port, broker={"patience_seconds": 3}).call("check")
    assert done.returncode == 1 and "no collector does" in done.stdout


def test_a_wrong_certificate_and_a_refused_login_are_told_apart(make_node, tmp_path):
    with tls_broker(tmp_path / "tls") as broker:
        node = make_node(broker.tls_port, broker={"ca": certificate()[0]})
        assert "broker.ca" in node.call("check").stdout
    closed = Mosquitto(tmp_path / "closed")
    closed.config.write_text(closed.config.read_text().replace("anonymous true", "anonymous false"))
    with closed:
        assert "broker.password" in make_node(closed.port).call("check").stdout


def test_aim_serves_one_phone_the_live_view_and_its_sharpness(make_node):
    node = make_node(free_port())
    node.add_photo("sharp.jpg", leaf())
    node.start("aim", "--host", "127.0.0.1", "--port", "0").wait_for_log("Ctrl-C")
    link, site = re.search(r"((http://\S+/)\?token=\w+)", node.log.read_text()).groups()
    direct = urllib.request.ProxyHandler({})
    phone = urllib.request.build_opener(direct, urllib.request.HTTPCookieProcessor())
    stranger = urllib.request.build_opener(direct)

    assert b"Aim the camera" in phone.open(link).read()
    for address in (link, site, f"{site}view", f"{site}?token=%C3%A9"):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            stranger.open(address)
    sharp = json.load(phone.open(f"{site}view"))
    assert sharp["sharp"] and sharp["leaf_pixels"] >= sharp["least_leaf_pixels"]
    assert Photo(base64.b64decode(sharp["picture"])).width == 384
    node.add_photo("soft.jpg", encode_jpeg(cv2.GaussianBlur(Photo(leaf()).pixels(), (0, 0), 8)))
    soft = json.load(phone.open(f"{site}view"))
    assert not soft["sharp"] and not soft["usable"] and soft["sharpness"] < sharp["sharpness"]
