"""These tests also run with NumPy 1.24 and no extras: import nothing from server or converter."""

from contextlib import closing

import pytest

from tests.device.rig import NodeProcess, Peer


@pytest.fixture
def peer(broker):
    with closing(Peer(broker.port)) as listening:
        yield listening


@pytest.fixture
def make_node(tmp_path):
    made = []

    def make(port, **settings):
        made.append(NodeProcess(tmp_path / "node", port, **settings))
        return made[-1]

    yield make
    for node in made:
        node.stop(kill=True)
