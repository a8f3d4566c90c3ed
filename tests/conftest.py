"""Fixtures that every package's tests share."""

from pathlib import Path

import pytest

from tests.broker import Mosquitto

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The public photo sets, which are not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the real photos are absent: expected ../shared/data")
    return DATA


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as running:
        yield running
