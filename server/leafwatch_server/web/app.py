"""The web application: its routers, and errors as pages for people or JSON for programs."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import DataError, OperationalError
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware

from leafwatch import LeafwatchError, __version__
from leafwatch_server.fleet import routes as fleet
from leafwatch_server.site import Site
from leafwatch_server.web import api, monitoring, render
from leafwatch_server.web.access import LOGGED_IN
from leafwatch_server.web.guard import Guard
from leafwatch_server.web.pages import alerts, check, login, orchard, records, review, trees

_FOR_PROGRAMS = ("/api/", "/metrics", "/health")


def create_app(
    site: Site, outage: Callable[[], str | None] = lambda: None, *, without_login: bool = False
) -> FastAPI:
    """`outage` says why no messages are being taken in, when that is so."""
    # FastAPI's own documentation pages would load scripts from the internet.
    app = FastAPI(title="Leafwatch", version=__version__, docs_url=None, redoc_url=None)
    app.state.site, app.state.outage = site, outage
    app.state.open_secret = secrets.token_hex() if without_login else None
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(Guard, loopback_only=without_login)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.include_router(login.router, include_in_schema=False)
    for pages in (orchard, trees, alerts, review, check, records, fleet):
        app.include_router(pages.router, dependencies=LOGGED_IN, include_in_schema=False)
    app.include_router(api.router, dependencies=LOGGED_IN)
    app.include_router(monitoring.router)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        if error.status_code == 401 and not request.url.path.startswith(_FOR_PROGRAMS):
            wanted = request.url.path if request.method == "GET" else "/"
            return render.see(f"/login?next={quote(wanted)}")
        return _problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        causes = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
        return _problem(request, 422, "; ".join(causes))

    @app.exception_handler(LeafwatchError)
    def explained(request: Request, error: LeafwatchError) -> Response:
        return _problem(request, 400, str(error))

    @app.exception_handler(DataError)
    def unstorable(request: Request, _: DataError) -> Response:
        return _problem(request, 400, "That holds a character which the database cannot take")

    @app.exception_handler(OperationalError)
    def unavailable(request: Request, _: OperationalError) -> Response:
        request.state.person = None  # a page for somebody would ask the database again
        return _problem(request, 503, "The database is not answering: try again shortly")

    render.warm_up()
    return app


def _problem(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    if request.url.path.startswith(_FOR_PROGRAMS):
        return JSONResponse({"detail": detail}, status, headers)
    return render.page(request, "problem.html", status, detail=detail)
