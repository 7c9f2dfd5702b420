import pytest

from zonat_server import open_local


@pytest.fixture
def client():
    with open_local() as client:
        yield client
