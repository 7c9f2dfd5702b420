import pytest

from tests.server.study.support import SPACE, Clock, open_client


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def client(clock):
    with open_client(clock=clock) as client:
        yield client


@pytest.fixture
def study(client):
    return client.create_study("demo", SPACE, budget=100, seed=1, method="random")
