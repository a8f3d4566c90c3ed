"""A real Mosquitto on a free loopback port, for tests and benchmarks."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60, what="the condition"):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """Anonymous and persistent, or run from `config`, a file that listens on `port`."""

    def __init__(self, folder, *, port=None, config=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.config = config or self.folder / "mosquitto.conf"
        self.process = None
        if config is None:
            self.config.write_text(
                f"listener {self.port} 127.0.0.1\n"
                "allow_anonymous true\n"
                f"user {getpass.getuser()}\n"
                "persistence true\n"
                f"persistence_location {self.folder}/\n"
                "max_queued_messages 1000000\n"
            )

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "Mosquitto is not installed: run scripts/test"
        with open(self.folder / "mosquitto.log", "ab") as log:
            self.process = subprocess.Popen([program, "-c", self.config], stdout=log, stderr=log)
        wait_until(lambda: is_listening(self.port), 20, f"Mosquitto (see {log.name})")
        return self

    def stop(self, *, kill=False):
        self.process.kill() if kill else self.process.terminate()
        self.process.wait()

    def lose_sessions(self):
        self.stop(kill=True)
        (self.folder / "mosquitto.db").unlink(missing_ok=True)
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop(kill=True)
