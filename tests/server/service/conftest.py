import grpc
import pytest

from zonat_client import connect
from zonat_server.service.server import Server


class Bearer(grpc.UnaryUnaryClientInterceptor, grpc.StreamStreamClientInterceptor):
    def __init__(self, token):
        self._metadata = [("authorization", f"Bearer {token}")]

    def intercept_unary_unary(self, proceed, details, request):
        return proceed(details._replace(metadata=self._metadata), request)

    intercept_stream_stream = intercept_unary_unary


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
        yield grpc.intercept_channel(channel, Bearer(server.security.token))
