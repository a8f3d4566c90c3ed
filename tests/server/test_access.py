import re
import time

import pytest
from fastapi.testclient import TestClient

from leafwatch_server.store import accounts, orchard
from leafwatch_server.web.access import COOKIE
from leafwatch_server.web.app import create_app
from tests.server.field import PASSWORD, ask, batch, both_databases, feed, record

ID = "0" * 32
READS = f"""/ /blocks/1 /blocks/1/report /trees/1 /nodes/a /visits /alerts /review /check /records
/more /rejects /rejects/1 /review/corrections.zip /export/diagnoses.csv /export/sprays.csv /fleet
/diagnoses/{ID} /diagnoses/{ID}/crop.jpg /diagnoses/{ID}/regions/0.jpg"""
CHANGES = f"""/blocks/1/name /trees/1/node /nodes/a/capture /nodes/a/place /nodes/a/retire
/diagnoses/{ID}/fetch
/alerts/1/snooze /alerts/1/confirm /review /sprays /sprays/1/delete /api/v1/sprays /api/v1/reviews
/api/v1/alerts/1/confirm /api/v1/alerts/1/snooze /api/v1/nodes/a/commands"""


def log_in(client, name="admin", password=PASSWORD, **form):
    form |= {"name": name, "password": password}
    return client.post("/login", data=form, follow_redirects=False)


def test_only_the_login_and_the_health_check_are_open(visitor):
    stranger = visitor()
    for path in READS.split():
        assert stranger.get(path).url.path == "/login", path
    for path, methods in stranger.get("/openapi.json").json()["paths"].items():
        for method in methods:
            status = stranger.request(method, re.sub(r"{\w+}", "1", path)).status_code
            assert status == (200 if path == "/health" else 401), path


def test_a_viewer_changes_nothing(visitor):
    viewer = visitor("viewer")
    for path in CHANGES.split():
        response = viewer.post(path)
        assert response.status_code == 403 and "Only an admin" in response.text, path


def test_a_change_needs_this_sessions_csrf_token(site, admin, visitor):
    feed(site, batch("a", record()))
    token = admin.headers.pop("X-CSRF-Token")
    for path in [*CHANGES.split(), "/logout", "/check"]:
        assert admin.post(path).status_code == 403, path
    retire = "/nodes/a/retire"
    for wrong in (visitor("viewer").headers["X-CSRF-Token"], "é"):
        assert admin.post(retire, data={"csrf": wrong}).status_code == 403
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert admin.post(retire, data={"csrf": token}, headers=foreign).status_code == 403
    assert ask(site, orchard.list_nodes)
    assert admin.post(retire, data={"csrf": token}).status_code == 200
    assert not ask(site, orchard.list_nodes)


@both_databases
def test_guessing_is_limited_and_the_limit_lapses(site, admin, visitor):
    client = visitor()
    assert [log_in(client, password="guess").status_code for _ in range(6)] == [401] * 5 + [429]
    assert int(log_in(client).headers["Retry-After"]) > 0
    assert accounts.log_in(site.database, "admin", PASSWORD, "elsewhere", time.time())
    assert accounts.log_in(site.database, "Admin ", PASSWORD, "testclient", time.time() + 301)


@pytest.mark.parametrize("onward", ["//example.org", "https://example.org", "/\\example.org"])
def test_login_leads_only_to_this_site(admin, onward):
    assert log_in(admin, next=onward).headers["Location"] == "/"


def test_sessions_end_on_logout_a_new_password_and_expiry(site, visitor):
    def lives(secret, later=0):
        return ask(site, accounts.holder, secret, time.time() + later) is not None

    first = visitor("admin").cookies[COOKIE]
    assert lives(first) and not lives(first, accounts.SESSION_SECONDS + 1)
    client = visitor("admin")
    second = client.cookies[COOKIE]
    assert lives(second) and not lives(first)
    client.post("/logout")
    assert not lives(second)


def test_a_token_has_its_role_until_removed_and_no_secret_is_stored(site, admin, visitor):
    with site.database.writing() as db:
        token = accounts.add_token(db, "grafana", "viewer")
    client = visitor()
    client.headers["Authorization"] = f"Bearer {token}"
    assert "leafwatch_diagnoses_total 0" in client.get("/metrics").text
    assert client.post("/api/v1/sprays").status_code == 403
    on_disk = b"".join(file.read_bytes() for file in site.folder.iterdir())
    assert not any(s.encode() in on_disk for s in (token, PASSWORD, admin.cookies[COOKIE]))
    with site.database.writing() as db:
        accounts.remove_token(db, "grafana")
    assert client.get("/metrics").status_code == 401


def test_an_oversized_body_is_refused(visitor):
    client = visitor()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post("/login", content=iter([b"a=b&" * 300_000]), headers=form).status_code == 413
    assert client.post("/check", headers=form | {"Content-Length": str(10**9)}).status_code == 413


def test_the_demo_answers_only_to_loopback_names_and_still_checks_forms(site):
    app = create_app(site, without_login=True)
    assert TestClient(app, "http://example.org").get("/").status_code == 400
    client = TestClient(app, "http://127.0.0.1")
    assert client.get("/").url.path == "/"
    assert client.post("/sprays/1/delete").status_code == 403
