"""Who is asking, and whether they may: sessions, tokens, roles and CSRF."""

import hashlib
import hmac
import time
from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import Connection

from leafwatch_server.site import Site
from leafwatch_server.store import accounts
from leafwatch_server.store.accounts import Person

COOKIE = "leafwatch_session"
_BEARER = HTTPBearer(auto_error=False, description="From `leafwatch server token add`")


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(_site)]


def _reading(site: CurrentSite) -> Iterator[Connection]:
    with site.database.reading() as db:
        yield db


Reading = Annotated[Connection, Depends(_reading, scope="function")]


def _identified(
    request: Request,
    site: CurrentSite,
    token: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
) -> Person:
    person: Person | None = Person("demo", "admin")
    if not (secret := request.app.state.open_secret):
        secret = token.credentials if token else request.cookies.get(COOKIE, "")
        with site.database.reading() as db:
            person = accounts.holder(db, secret, time.time())
    if person is None:
        raise HTTPException(401, "Log in, or send an API token", {"WWW-Authenticate": "Bearer"})
    request.state.person = person
    # A browser sends a cookie of its own accord, but never a token.
    request.state.csrf = "" if token else hashlib.sha256(f"csrf {secret}".encode()).hexdigest()
    return person


async def _viewer(request: Request, person: Annotated[Person, Depends(_identified)]) -> Person:
    if request.state.csrf and request.method not in ("GET", "HEAD"):
        sent = request.headers.get("X-CSRF-Token") or (await request.form()).get("csrf")
        if not hmac.compare_digest(str(sent).encode(), request.state.csrf.encode()):
            raise HTTPException(403, "This form is out of date: go back, reload and send it again")
    return person


Viewer = Annotated[Person, Depends(_viewer)]


async def _admin(person: Viewer) -> Person:
    if person.role != "admin":
        raise HTTPException(403, "Only an admin may do that")
    return person


Admin = Annotated[Person, Depends(_admin)]
LOGGED_IN = [Depends(_viewer)]
"""For a router's `dependencies`, so that no route of it can be left open by mistake."""
