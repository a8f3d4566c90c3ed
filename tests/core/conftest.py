import pytest

import leafwatch
from leafwatch.drawn import draw_leaf


@pytest.fixture(scope="session")
def demo():
    return leafwatch.load_model("demo")


@pytest.fixture(scope="session")
def blighted():
    return draw_leaf(3, "blight", 0.8)


@pytest.fixture(scope="session")
def healthy():
    return draw_leaf(4)
