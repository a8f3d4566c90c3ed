import re
import shutil

import pytest
from fastapi.testclient import TestClient

from leafwatch_server.settings import Settings
from leafwatch_server.site import DATABASE_FILE, Site
from leafwatch_server.store import accounts
from leafwatch_server.web.app import create_app
from tests.server.field import PASSWORD
from tests.server.postgres import Postgres


@pytest.fixture(autouse=True)
def cheap_passwords(monkeypatch):
    monkeypatch.setattr(accounts, "_COST", 4)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    with Site.open(tmp_path_factory.mktemp("empty"), Settings()) as site:
        return site.folder / DATABASE_FILE


@pytest.fixture
def site(request, tmp_path, empty_database):
    """On SQLite, or on what the test's parameter names."""
    folder = tmp_path / "data"
    folder.mkdir()
    settings = Settings()
    if getattr(request, "param", "sqlite") == "postgresql":
        settings = Settings(request.getfixturevalue("postgres").new_database())
    else:
        shutil.copy(empty_database, folder)
    with Site.open(folder, settings) as opened:
        yield opened


@pytest.fixture(scope="session")
def app(empty_database):
    """Building the routes is slow, so tests share them and swap the site."""
    with Site.open(empty_database.parent, Settings()) as site:
        return create_app(site)


@pytest.fixture
def visitor(app, site):
    """Make a browser-like client: anonymous, or logged in with a role."""
    app.state.site = site

    def make(role=None):
        client = TestClient(app)
        if role:
            with site.database.writing() as db:
                accounts.set_user(db, role, role, PASSWORD)
            form = {"name": role, "password": PASSWORD, "next": "/more"}
            page = client.post("/login", data=form).text
            client.headers["X-CSRF-Token"] = re.search(r'name="csrf" value="(\w+)"', page)[1]
        return client

    return make


@pytest.fixture
def admin(visitor):
    return visitor("admin")
