import grpc
import pytest

from zonat_client import connect
from zonat_server.service.server import Server


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "a.db") as server:
        yield server


@pytest.fixture
def client(server):
    with connect(server.address) as client:
        yield client


@pytest.fixture
def channel(server):
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel
