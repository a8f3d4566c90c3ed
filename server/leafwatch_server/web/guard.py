"""What holds for every request: size limits, no cross-site posts, and protective headers."""

from fastapi import HTTPException
from starlette.datastructures import URL, Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_MB = 100
_MAX_FORM_MB = 1
_UPLOAD_PATHS = ("/check", "/api/v1/check", "/fleet")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' "
    "'unsafe-inline'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, loopback_only: bool) -> None:
        """`loopback_only` stops a web page from reaching a login-free server by its own name."""
        self._app, self._loopback_only = app, loopback_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif self._loopback_only and URL(scope=scope).hostname not in _LOOPBACK:
            await PlainTextResponse("Open this at 127.0.0.1", 400)(scope, receive, send)
        elif (
            scope["method"] != "GET" and Headers(scope=scope).get("Sec-Fetch-Site") == "cross-site"
        ):
            await PlainTextResponse("Another site sent this", 403)(scope, receive, send)
        else:
            await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        megabytes = MAX_UPLOAD_MB if scope["path"].startswith(_UPLOAD_PATHS) else _MAX_FORM_MB
        declared, received = int(Headers(scope=scope).get("Content-Length", 0)), 0

        async def limited() -> Message:
            nonlocal received
            message = {} if declared > megabytes * 10**6 else await receive()
            received += len(message.get("body", b""))
            if max(declared, received) > megabytes * 10**6:
                raise HTTPException(413, f"That is past the limit of {megabytes} MB")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                outgoing = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    outgoing.setdefault(name, value)
            await send(message)

        await self._app(scope, limited, with_headers)
