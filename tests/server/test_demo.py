import json
import os
import signal

import psutil

from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg
from tests.broker import wait_until
from tests.server.field import address_of, fetch, running


def test_an_outbreak_raises_its_alert_and_ctrl_c_leaves_nothing_behind(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with running("demo", "--port", 0, "--seconds", 240, env=environment, process_group=0) as demo:
        address = address_of(demo)
        assert demo.stdout.readline().startswith("Alert: Blight in Hillside")
        page = fetch(address).decode()
        assert "Scout Hillside today" in page and "drawn" in page
        worst, other = json.loads(fetch(f"{address}/api/v1/blocks"))
        assert (worst["trend"], other["alerts"]) == ("rising", [])
        nodes = psutil.Process(demo.pid).children(recursive=True)
        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(60) == 0
    assert len(nodes) == 3 and not any(node.is_running() for node in nodes)
    assert list(tmp_path.iterdir()) == []


def test_own_photos_are_all_diagnosed_and_sigterm_stops_it(tmp_path):
    names = {"one/leaf.jpg", "two/leaf.jpg", "पत्ता.JPG", "z.jpg"}
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encode_jpeg(draw_leaf(seed, side=256).pixels))
    with running("demo", "--port", 0, "--photos", tmp_path, "--model", "demo") as demo:
        url = f"{address_of(demo)}/api/v1/diagnoses"
        wait_until(lambda: len(json.loads(fetch(url))) == 4, 120)
        assert not any(row["drawn"] for row in json.loads(fetch(url)))
        nodes = psutil.Process(demo.pid).children(recursive=True)
    assert demo.returncode == 0 and not any(node.is_running() for node in nodes)


def test_it_fails_when_nothing_was_stored():
    with running("demo", "--port", 0, "--seconds", 0.001) as demo:
        assert demo.wait(120) == 1
