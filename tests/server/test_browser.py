"""The dashboard in Chromium, at a phone's width."""

import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg
from leafwatch_server.alerts.episodes import Episodes
from leafwatch_server.days import HOUR
from leafwatch_server.store import accounts, alerts, reviews
from leafwatch_server.web.serving import listen, serving
from tests.server.field import (
    PASSWORD,
    ask,
    batch,
    feed,
    heartbeat,
    outbreak,
    pictured,
    plant,
    record,
)

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def stranger(browser, app, site):
    app.state.site = site
    with site.database.writing() as db:
        accounts.set_user(db, "ann", "admin", PASSWORD)
    plant(site, a="North", b="North")
    with (
        listen("127.0.0.1", 0) as listener,
        serving(app, listener) as address,
        browser.new_context(base_url=address, viewport={"width": 360, "height": 740}) as context,
    ):
        context.set_default_timeout(60_000)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        yield page
        assert faults == []


@pytest.fixture
def page(stranger):
    stranger.request.post("/login", form={"name": "ann", "password": PASSWORD})
    return stranger


def test_login_leads_back_to_the_page_that_was_asked_for(stranger):
    stranger.goto("/alerts")
    stranger.get_by_label("Name").fill("Ann")
    stranger.get_by_label("Password").fill("not the password")
    stranger.get_by_role("button", name="Log in").click()
    expect(stranger.locator("main [role=alert]")).to_contain_text("wrong")
    stranger.get_by_label("Password").fill(PASSWORD)
    stranger.keyboard.press("Enter")
    expect(stranger.locator("h1")).to_have_text("Alerts")
    stranger.get_by_role("link", name="More").click()
    stranger.get_by_role("button", name="Log out").click()
    expect(stranger.locator("h1")).to_have_text("Log in")


def test_an_upload_gives_an_overlay_a_diagnosis_and_advice(page):
    page.goto("/check")
    photo = encode_jpeg(draw_leaf(5, "blight", 0.9).pixels)
    page.set_input_files(
        "[name=photo]", {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photo}
    )
    page.select_option("[name=model]", "demo")
    page.get_by_role("button", name="Check").click()
    expect(page.locator("#result .badge")).to_have_text("Blight")
    expect(page.locator("#result")).to_contain_text("What to look for")
    expect(page.locator(".painted")).to_have_js_property("naturalWidth", 512)
    page.get_by_label("Hide outlines").check()
    expect(page.locator(".plain")).to_be_visible()


def test_labels_are_corrected_singly_and_in_bulk(site, page):
    for confidence in (0.6, 0.7, 0.8):
        feed(site, *pictured("a", "rust", confidence=confidence)[1])
    page.goto("/review")
    first = page.locator(".tile").first
    first.locator("select").select_option("healthy")
    first.get_by_role("button", name="Save").click()
    expect(page.locator(".tile")).to_have_count(2)
    page.get_by_label("Tick all").check()
    page.get_by_label("One label for all").fill("Blight")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No picture is waiting")
    labels = ask(site, lambda db: sorted(row.label for row in reviews.with_crops(db)))
    assert labels == ["blight", "blight", "healthy"]


def test_a_snooze_clears_the_count_until_it_expires(site, page):
    feed(site, *outbreak())
    Episodes(site).update(time.time(), 0)
    page.goto("/alerts")
    expect(page.locator("#unattended")).to_have_text("1")
    page.get_by_label("Snooze for").select_option("4")
    page.get_by_role("button", name="Snooze").click()
    expect(page.locator("article")).to_contain_text("Snoozed until")
    expect(page.locator("#unattended")).to_be_hidden()
    assert ask(site, alerts.count_unattended, time.time() + 4.1 * HOUR) == 1


def test_the_orchard_updates_live_and_says_when_it_cannot(site, page):
    feed(site, batch("a", record(ago=60)), batch("b", record(ago=60)))
    page.goto("/")
    expect(page.locator("h1")).to_have_text("No disease alert today")
    page.evaluate("window.notReloaded = true")
    feed(site, *outbreak())
    Episodes(site).update(time.time(), 0)
    expect(page.locator("h1")).to_have_text("Scout North today")
    assert page.evaluate("window.notReloaded")
    page.context.set_offline(True)
    expect(page.locator("#stale")).to_contain_text("No connection")


def test_no_page_is_wider_than_a_phone(site, page):
    plant(site, **{"n" * 64: "W" * 80})
    _, sent = pictured("n" * 64, "a_long_label_" * 9)
    feed(site, *sent, *outbreak(), heartbeat("n" * 64, battery_percent=3))
    Episodes(site).update(time.time(), 0)
    for path in [
        "/",
        "/blocks/2",
        "/blocks/2/report",
        "/trees/3",
        "/alerts",
        "/review",
        "/records",
        "/visits",
    ]:
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
