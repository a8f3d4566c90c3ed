"""Real mango photos, through a node process, Mosquitto and the collector, to the page."""

import json
import re
import shutil
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from leafwatch import cli, load_model
from leafwatch.photos import Photo, find_photos
from tests.broker import wait_until
from tests.server.field import address_of, running

LABELS = ("anthracnose", "bacterial_canker", "gall_midge", "healthy", "powdery_mildew")


def test_real_photos_become_diagnoses_on_the_page(data, broker, tmp_path, capsys):
    camera, folder, config = tmp_path / "camera", tmp_path / "data", tmp_path / "node.toml"
    camera.mkdir()
    for label in LABELS:
        for number, photo in enumerate(find_photos(data / "mango/test" / label)[:3]):
            shutil.copy(photo, camera / f"{label}-{number}.jpg")
    config.write_text(
        'name = "mango-1"\nmodel = "mango"\nstate = "state"\n'
        f'[broker]\nhost = "127.0.0.1"\nport = {broker.port}\nlongest_retry_seconds = 1\n'
        '[camera]\nkind = "folder"\nfolder = "camera"\n[data]\ncrops = "all"\n'
    )
    existing = f"--existing-broker --no-tls --host 127.0.0.1 --broker-port {broker.port}"
    assert cli.main(["server", "init", "--data", str(folder), *existing.split()]) == 0
    password = re.search(r"only now: (\S+)", capsys.readouterr().out)[1]
    browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))

    with running("server", "run", "--data", folder, "--port", 0) as server:
        address = address_of(server)

        def get(path, **form):
            with browser.open(address + path, urlencode(form).encode() or None) as response:
                return response.read()

        get("/login", name="admin", password=password)
        with running("node", "run", "--config", config):
            wait_until(lambda: b"mango-1" in get("/"), 120)
            wait_until(lambda: get("/nodes/mango-1").count(b"overlay.jpg") == 1 + 15, 120)
        rows = json.loads(get("/api/v1/diagnoses"))
        assert sorted(row["source"] for row in rows) == sorted(
            file.name for file in camera.iterdir()
        )

        model, right = load_model("mango"), 0
        for row in rows:
            direct = model.diagnose(camera / row["source"])
            assert (row["status"], row["label"]) == (direct.status, direct.label)
            page = get(f"/diagnoses/{row['record']}").decode()
            shown = re.search(r'class="badge \w+">(.*?)<', page)[1]
            right += shown == row["source"].split("-")[0].replace("_", " ").capitalize()
        assert right >= 12
        overlay = re.search(r'src="(\S+/overlay.jpg)"', get("/").decode())[1]
        assert Photo(get(overlay)).width > 100
