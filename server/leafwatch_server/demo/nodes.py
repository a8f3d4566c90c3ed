"""The demo's nodes: real `leafwatch node run` processes whose camera is a folder."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from leafwatch.errors import LeafwatchError
from leafwatch_server.demo.broker import HOST
from leafwatch_server.settings import toml_value

_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Node:
    name: str
    block: str
    tree: str
    home: Path

    @property
    def camera(self) -> Path:
        return self.home / "camera"

    @contextmanager
    def running(self, model: str, port: int, *, drawn: bool) -> Iterator["subprocess.Popen[bytes]"]:
        self.camera.mkdir(parents=True, exist_ok=True)
        config = self.home / "node.toml"
        config.write_text(
            f'name = "{self.name}"\nmodel = {toml_value(model)}\nstate = "state"\n'
            f'[broker]\nhost = "{HOST}"\nport = {port}\n'
            "heartbeat_seconds = 20\nlongest_retry_seconds = 1\n"
            f'[camera]\nkind = "folder"\nfolder = "camera"\ndrawn = {toml_value(drawn)}\n'
            "[schedule]\ninterval_seconds = 1\n"
            '[data]\ncrops = "all"\nmonthly_mb = 100000\n',
            "utf-8",
        )
        command = [sys.executable, "-P", "-m", "leafwatch", "node", "run", "--config", str(config)]
        with (self.home / "log").open("wb") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def failure(self) -> LeafwatchError:
        said = (self.home / "log").read_text("utf-8", "replace")
        return LeafwatchError(f"the node {self.name} stopped:\n{said[-2000:]}")
