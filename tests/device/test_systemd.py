"""The unit files, judged by systemd itself."""

import json
import subprocess
from pathlib import Path

import pytest

SYSTEMD = Path(__file__).parents[2] / "systemd"


@pytest.fixture
def units(tmp_path):
    """Copies that start a program which exists on this machine."""
    for unit in SYSTEMD.glob("leafwatch-*"):
        text = unit.read_text().replace("/opt/leafwatch/bin/leafwatch", "/bin/true")
        (tmp_path / unit.name).write_text(text.replace("/usr/sbin/mosquitto", "/bin/true"))
    return sorted(tmp_path.iterdir())


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def test_systemd_finds_no_fault_in_the_units(units):
    done = analyze("verify", "--man=no", *units)
    assert len(units) == 5 and done.returncode == 0 and "leafwatch" not in done.stderr, done.stderr


def test_every_service_is_confined_watched_and_limited(units):
    for unit in (unit for unit in units if unit.suffix == ".service"):
        done = analyze("security", "--offline=true", "--threshold=25", "--json=short", unit)
        assert done.returncode == 0 and json.loads(done.stdout), unit.name
        keys = ["User=leafwatch-", "MemoryMax=", "StateDirectory="]
        keys += [] if "broker" in unit.name else ["Type=notify", "WatchdogSec="]
        assert all(f"\n{key}" in unit.read_text() for key in keys), unit.name


def test_the_install_script_explains_itself_and_refuses_unknown_roles():
    done = subprocess.run([SYSTEMD / "install.sh", "nod"], capture_output=True, text=True)
    assert done.returncode == 2 and "node-once" in done.stderr
