import pytest

from tests.fleet.rig import Farm


@pytest.fixture
def office(tmp_path):
    """A data folder, with nothing running."""
    with Farm(tmp_path) as made:
        yield made


@pytest.fixture
def wired(office):
    """With its broker."""
    office.start_broker()
    return office


@pytest.fixture
def farm(wired):
    """With its broker and collector."""
    wired.start_collector()
    return wired
