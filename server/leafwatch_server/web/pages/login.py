"""Logging in and out."""

import re
import time
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from leafwatch_server.store import accounts
from leafwatch_server.web.access import COOKIE, LOGGED_IN, CurrentSite
from leafwatch_server.web.render import page, see

router = APIRouter()

_OWN_PATH = re.compile(r"(/[\w.-]+)+", re.ASCII)


@router.get("/login")
def form(request: Request, onward: Annotated[str, Query(alias="next")] = "/") -> Response:
    if request.app.state.open_secret:
        return see("/")
    return page(request, "login.html", onward=onward, name="", problem=None)


@router.post("/login")
def log_in(
    request: Request,
    site: CurrentSite,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    onward: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    def again(status: int, problem: str) -> Response:
        return page(request, "login.html", status, onward=onward, name=name, problem=problem)

    address = request.client.host if request.client else ""
    try:
        secret = accounts.log_in(site.database, name, password, address, time.time())
    except accounts.TooManyAttempts as error:
        response = again(429, str(error))
        response.headers["Retry-After"] = str(error.seconds)
        return response
    if secret is None:
        return again(401, "the name or the password is wrong")
    response = see(onward if _OWN_PATH.fullmatch(onward) else "/")
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, secret, accounts.SESSION_SECONDS, secure=secure, httponly=True)
    return response


@router.post("/logout", dependencies=LOGGED_IN)
def log_out(request: Request, site: CurrentSite) -> Response:
    with site.database.writing() as db:
        accounts.log_out(db, request.cookies.get(COOKIE, ""))
    response = see("/login")
    response.delete_cookie(COOKIE)
    return response
