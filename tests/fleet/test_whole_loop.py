"""From `server init` to a corrected model on a node and back, with each part its own process."""

import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import select

from leafwatch.bundle import Bundle, find_bundle
from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg
from leafwatch_server.store import accounts
from leafwatch_server.store.tables import diagnoses
from leafwatch_server.web.app import create_app
from leafwatch_server.web.serving import listen, serving
from tests.fleet.rig import MeteredRelay, frames, mislabelled, retrained

LEAFWATCH = sys.executable, "-m", "leafwatch"
PASSWORD = "a long enough password"


def run(*arguments):
    done = subprocess.run([*LEAFWATCH, *arguments], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def launch(farm, *arguments):
    process = farm.enter_context(subprocess.Popen([*LEAFWATCH, *arguments]))
    farm.callback(process.kill)


def test_corrections_reach_a_real_node_in_50_kb_and_are_rolled_back(wired, tmp_path):
    farm, photos, data = wired, tmp_path / "photos", ("--data", wired.data)
    relay = MeteredRelay(farm.port)
    farm.callback(relay.close)
    photos.mkdir()
    file = farm.enrol("a")
    file.write_text(
        f'state = "{tmp_path}/state"\n'
        + file.read_text().replace(f"port = {farm.port}", f"port = {relay.port}")
        + f'[camera]\nkind = "folder"\nfolder = "{photos}"\n'
        + '[schedule]\ninterval_seconds = 0.5\n[data]\ncrops = "none"\n'
    )
    launch(farm, "server", "run", *data, "--port", "0")
    farm.until(lambda: "u'_collector'" in (farm.broker.folder / "mosquitto.log").read_text())
    launch(farm, "node", "run", "--config", file)

    def diagnosed_by(number):
        def models():
            with farm.site.database.reading() as db:
                return db.scalars(select(diagnoses.c.model_id).order_by(diagnoses.c.id)).all()

        (photos / ".draft").write_bytes(frames()[number].picture)
        (photos / ".draft").rename(photos / f"{number}.jpg")
        return farm.until(lambda: models()[number:], "a diagnosis")[0]

    assert diagnosed_by(0) == diagnosed_by(1) == find_bundle("demo").id
    farm.until_reported()
    for label in ("healthy", "rust"):
        (tmp_path / "corrections" / label).mkdir(parents=True)
        for seed in range(50, 56):
            picture = encode_jpeg(draw_leaf(seed + len(label) * 10, label, 0.8, side=256).pixels)
            (tmp_path / "corrections" / label / f"{seed}.jpg").write_bytes(picture)
    current, corrected = tmp_path / "current.leafwatch", tmp_path / "corrected.leafwatch"
    farm.fleet("export", "a", "--out", current)
    run("train", tmp_path / "corrections", "--from", current, "--out", corrected)

    relay.billed = 0
    told = run("fleet", "rollout", corrected, "--all", "--wait", "--max-slowdown", "50", *data)
    assert "verdicts changed" in told
    assert relay.billed < 50_000
    assert diagnosed_by(2) == Bundle.read(corrected).id
    farm.fleet("rollback")
    farm.until(lambda: farm.stages() == {"a": "recalled"})
    assert diagnosed_by(3) == find_bundle("demo").id


@pytest.fixture
def page(farm):
    with farm.site.database.writing() as db:
        accounts.set_user(db, "ann", "admin", PASSWORD)
        accounts.set_user(db, "vik", "viewer", PASSWORD)
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with (
        listen("127.0.0.1", 0) as listener,
        serving(create_app(farm.site), listener) as address,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(base_url=address, viewport={"width": 360, "height": 740})
        page.set_default_timeout(60_000)
        yield page


def log_in(page, name):
    page.context.clear_cookies()
    page.request.post("/login", form={"name": name, "password": PASSWORD})
    page.goto("/fleet")


def test_dashboard_shows_the_cost_the_halt_and_its_cause_and_rolls_back(farm, page, tmp_path):
    def press(name):
        with page.expect_navigation():
            page.get_by_role("button", name=name, exact=True).click()

    def shows(text):
        expect(page.locator("main")).to_contain_text(text, timeout=60_000)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    farm.node("a", block="<b>East</b>")
    farm.enrol("m", block="<b>East</b>", crop="mango")
    mislabelled().write(tmp_path / "bad.leafwatch")
    log_in(page, "ann")
    page.get_by_label("A bundle file").set_input_files(tmp_path / "bad.leafwatch")
    page.get_by_label("<b>East</b>").check()
    press("See what it costs")
    shows(re.compile(r"to 1 node, about \d+ KB"))
    shows("it watches mango")
    press("Start")
    press("Pause")
    assert farm.rollout().state == "paused"
    press("Resume")
    farm.until_state("halted")
    shows("The shadow run is outside its limits")
    press("Roll back")
    farm.until(lambda: farm.stages() == {"a": "recalled"})
    shows("1 recalled")

    token = page.evaluate("fetch('/fleet').then(r => r.text())").split('name="csrf" value="')[1][
        :64
    ]
    retrained().write(path := tmp_path / "good.leafwatch")
    form = {"csrf": token, "all": "on", "model": str(path)}
    assert page.request.post("/fleet/rollouts", form=form).status == 400
    assert page.request.post("/fleet/rollouts", form={"all": "on", "model": "any"}).status == 403

    log_in(page, "vik")
    shows("Rollout 1: mislabelled")
    expect(page.get_by_role("button")).to_have_count(0)
    with farm.site.database.writing() as db:
        viewer = {"Authorization": f"Bearer {accounts.add_token(db, 'viewer', 'viewer')}"}
    for path in (
        "plan",
        "rollouts",
        "rollouts/1/pause",
        "rollouts/1/resume",
        "rollouts/1/rollback",
    ):
        assert page.request.post(f"/fleet/{path}", headers=viewer).status == 403
    assert farm.rollout().id == 1
