"""`node aim`: a page for one phone, with the live view and whether it is fit to diagnose."""

import base64
import secrets
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import msgspec

from leafwatch import LeafwatchError, load_model
from leafwatch.photos import Photo, encode_jpeg, find_photos
from leafwatch.pipeline.quality import Fault
from leafwatch.pipeline.regions import LEAST_LEAF_PIXELS
from leafwatch_device.cameras.live import LiveCamera
from leafwatch_device.settings import Settings

_VIEW_SIDE = 800
_COOKIE = "leafwatch_aim"


class Viewfinder:
    """For a watched folder, it shows the newest photo."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._model = settings.camera, load_model(settings.model)
        self._camera = LiveCamera(settings.camera)

    def close(self) -> None:
        self._camera.rest()

    def view(self) -> dict[str, Any]:
        camera = self._settings
        try:
            photo = Photo(
                self._newest(camera.folder) if camera.folder else self._camera.capture().content
            )
            examination = self._model.examine(
                photo, leaves_across=camera.leaves_across, ignore=camera.ignore
            )
        except (LeafwatchError, OSError) as error:
            return {"error": str(error)}
        diagnosis = examination.diagnosis
        blurred = sum(Fault.BLURRED.is_named_in(region.reason) for region in diagnosis.regions)
        sees_leaves = any(examination.readings) or Fault.FAR.is_named_in(diagnosis.reason)
        leaf_pixels = round(photo.width / (diagnosis.leaves_across or 1)) if sees_leaves else None
        return {
            "picture": base64.b64encode(encode_jpeg(examination.overlay(_VIEW_SIDE), 75)).decode(),
            "sharpness": _sharpness(photo),
            "sharp": 3 * blurred < len(diagnosis.regions),
            "leaf_pixels": leaf_pixels,
            "least_leaf_pixels": LEAST_LEAF_PIXELS,
            "leaves_across": diagnosis.leaves_across,
            "usable": diagnosis.status.is_verdict,
            "status": diagnosis.status,
            "detail": diagnosis.reason or diagnosis.label,
            "ignore": camera.ignore,
        }

    @staticmethod
    def _newest(folder: str) -> Path:
        if not (photos := find_photos(Path(folder))):
            raise LeafwatchError(f"there is no photo in {folder}")
        return max(photos, key=lambda path: path.stat().st_mtime)


def _sharpness(photo: Photo) -> int:
    """Fine contrast in the middle of the frame: a number to turn the lens by, with no unit."""
    grey = cv2.cvtColor(photo.thumbnail(_VIEW_SIDE), cv2.COLOR_RGB2GRAY)
    down, across = grey.shape[0] // 4, grey.shape[1] // 4
    middle = grey[down : down * 3 + 1, across : across * 3 + 1]
    return round(10 * float(cv2.Laplacian(middle, cv2.CV_32F).std()))


class AimServer(ThreadingHTTPServer):
    """The token in the link is exchanged, once, for a cookie that lasts as long as the server."""

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self._token: str | None = secrets.token_hex(8)
        self._session = secrets.token_hex(16)
        self._lock = threading.Lock()
        self._viewfinder = Viewfinder(settings)
        self._worker = ThreadPoolExecutor(1)  # the model and the camera each serve one thread
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise LeafwatchError(f"cannot listen on {host}:{port} ({error}); see --port") from error

    def links(self) -> list[str]:
        host, port = self.socket.getsockname()
        hosts = [host]
        if host == "0.0.0.0":
            addresses = subprocess.run(["hostname", "-I"], capture_output=True, text=True).stdout
            hosts = [a for a in addresses.split() if "." in a] + [f"{socket.gethostname()}.local"]
        return [f"http://{name}:{port}/?token={self._token}" for name in hosts]

    def server_close(self) -> None:
        super().server_close()
        self._worker.shutdown(cancel_futures=True)
        self._viewfinder.close()

    def redeem(self, token: str) -> str | None:
        """The cookie to set, for the first request that brings the token."""
        with self._lock:
            if not (self._token and secrets.compare_digest(token.encode(), self._token.encode())):
                return None
            self._token = None
        return f"{_COOKIE}={self._session}; HttpOnly; SameSite=Lax"

    def admits(self, cookies: str) -> bool:
        ours = f"{_COOKIE}={self._session}".encode()
        return any(secrets.compare_digest(c.strip().encode(), ours) for c in cookies.split(";"))

    def view(self) -> bytes:
        return msgspec.json.encode(self._worker.submit(self._viewfinder.view).result())


class _Handler(BaseHTTPRequestHandler):
    server: AimServer
    timeout = 30

    def do_GET(self) -> None:
        path, _, token = self.path.partition("?token=")
        page = files(__package__).joinpath("aim.html").read_bytes
        if path == "/" and (cookie := self.server.redeem(token)):
            self._reply(HTTPStatus.OK, "text/html", page(), cookie)
        elif not self.server.admits(self.headers.get("Cookie", "")):
            refusal = b"This link is wrong or was used. Run `leafwatch node aim` again for another."
            self._reply(HTTPStatus.FORBIDDEN, "text/plain", refusal)
        elif path == "/":
            self._reply(HTTPStatus.OK, "text/html", page())
        elif path == "/view":
            self._reply(HTTPStatus.OK, "application/json", self.server.view())
        else:
            self._reply(HTTPStatus.NOT_FOUND, "text/plain", b"There is no such page.")

    def _reply(self, status: HTTPStatus, kind: str, body: bytes, cookie: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        if cookie:
            self.send_header("Set-Cookie", cookie)
        with suppress(ConnectionError):  # the phone went to sleep
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, as a request line holds the token."""
