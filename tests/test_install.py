"""The wheel, and an install from a git URL, work outside the checkout without the converter."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from leafwatch.drawn import draw_leaf
from leafwatch.photos import encode_jpeg
from tests.broker import free_port

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(folder):
    run(*UV, "build", "--out-dir", folder, cwd=ROOT)  # by way of the sdist
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_diagnoses_and_runs_the_demo(source, tmp_path):
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    install = [*UV, "pip", "install", "--python", "venv", "--constraint", ROOT / "constraints.txt"]
    run(*install, f"leafwatch[server] @ {source(tmp_path)}", cwd=tmp_path)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    leafwatch = tmp_path / "venv/bin/leafwatch"
    (tmp_path / "leaf.jpg").write_bytes(encode_jpeg(draw_leaf(3, "blight", 0.8).pixels))

    row = json.loads(run(leafwatch, "diagnose", "leaf.jpg", "--json", cwd=tmp_path))
    assert row["status"] == "diseased"
    assert all(name in run(leafwatch, "--help", cwd=tmp_path) for name in ("node", "train"))
    port = str(free_port())
    assert port in run(leafwatch, "demo", "--seconds", "20", "--port", port, cwd=tmp_path)
