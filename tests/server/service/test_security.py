import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from tests.server.service.certificates import self_signed
from tests.server.study.support import SPACE, spend
from zonat_client import InvalidInputError, UnauthenticatedError, UnavailableError, connect
from zonat_client.wire import transport
from zonat_client.wire.zonat.v1 import zonat_pb2
from zonat_server.service.security import Security
from zonat_server.service.server import SERVICE, Server

CALLS = [
    *(f"/{SERVICE}/{method.name}" for method in zonat_pb2.DESCRIPTOR.services_by_name["ZonatService"].methods),
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]
DIRECT = [("grpc.enable_http_proxy", 0)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(None, security=Security("sesame", *self_signed(tmp_path_factory.mktemp("tls")))) as server:
        yield server


def codes(channel, metadata):
    with channel:
        calls = [channel.stream_stream(call)(iter([b""]), metadata=metadata) for call in CALLS]
        return {call.code() for call in calls}


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer sesam", "Bearer ", "sesame", "Basic sesame"])
def test_every_call_refuses_a_missing_or_wrong_token(server, header):
    credentials = grpc.ssl_channel_credentials(server.security.tls_cert.read_bytes())
    metadata = [("authorization", header)] if header else []
    assert codes(grpc.secure_channel(server.address, credentials, DIRECT), metadata) == {
        grpc.StatusCode.UNAUTHENTICATED
    }


def test_every_call_refuses_a_plaintext_client(server):
    channel = grpc.insecure_channel(server.address, DIRECT)
    assert codes(channel, [("authorization", "Bearer sesame")]) == {grpc.StatusCode.UNAVAILABLE}


def test_the_client_works_with_both_and_says_which_it_lacks(server, monkeypatch):
    with (
        connect(server.address, token="sesame", wait=0) as client,
        pytest.raises(UnavailableError, match="ZONAT_TLS_CA"),
    ):
        client.list_studies()
    monkeypatch.setenv("ZONAT_TLS_CA", str(server.security.tls_cert))
    with connect(server.address) as client, pytest.raises(UnauthenticatedError, match="ZONAT_TOKEN"):
        client.list_studies()
    monkeypatch.setenv("ZONAT_TOKEN", "sesame")
    with connect(server.address) as client:
        assert len(spend(client.create_study("demo", SPACE, budget=5, method="random"))) == 5


def test_the_client_refuses_a_server_that_it_does_not_trust(server, tmp_path):
    client = connect(server.address, token="sesame", tls_ca=self_signed(tmp_path)[0], wait=0)
    with client, pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        client.list_studies()


def test_off_loopback_a_server_needs_a_token_and_tls(tmp_path):
    pair = self_signed(tmp_path)
    for lacking in (Security(), Security("sesame"), Security(None, *pair)):
        with pytest.raises(InvalidInputError, match="--insecure"):
            lacking.check_host("0.0.0.0")
        for host in ("127.0.0.1", "localhost", "[::1]"):
            lacking.check_host(host)
    Security("sesame", *pair).check_host("0.0.0.0")
    Security(insecure=True).check_host("0.0.0.0")


def test_a_key_that_does_not_match_is_refused(server, tmp_path):
    with pytest.raises(InvalidInputError, match="PEM certificate and its unencrypted key"):
        Security("sesame", server.security.tls_cert, self_signed(tmp_path)[1])


@pytest.mark.parametrize(("insecure", "uses_tls"), [(False, True), (True, False)])
def test_a_token_leaves_the_machine_only_under_tls(monkeypatch, insecure, uses_tls):
    opened = []
    monkeypatch.setattr(transport, "GrpcTransport", lambda address, token, tls, roots, wait: opened.append(tls))
    connect("farm.example:50051", token="sesame", insecure=insecure)
    assert opened == [uses_tls]


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_the_systems_certificates_are_trusted(server, tmp_path, monkeypatch, variable):
    (tmp_path / "0123abcd.0").symlink_to(server.security.tls_cert)
    monkeypatch.delenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", raising=False)
    monkeypatch.setattr("zonat_client.connection.is_loopback", lambda host: False)
    with connect(server.address, token="sesame", wait=0) as client, pytest.raises(UnavailableError, match="VERIFY"):
        client.list_studies()
    monkeypatch.setenv(variable, str(server.security.tls_cert if variable == "SSL_CERT_FILE" else tmp_path))
    with connect(server.address, token="sesame") as client:
        client.list_studies()


@pytest.mark.parametrize(
    ("key", "name"),
    [
        (ed25519.Ed25519PrivateKey.generate(), "Ed25519"),
        (ec.generate_private_key(ec.SECP521R1()), "P-521"),
        (ec.generate_private_key(ec.BrainpoolP256R1()), "another kind"),
    ],
)
def test_a_key_that_grpc_cannot_serve_is_refused_by_name(tmp_path, key, name):
    with pytest.raises(InvalidInputError, match=f"{name}.*RSA, P-256, P-384"):
        Security("sesame", *self_signed(tmp_path, key))


@pytest.mark.parametrize("key", [rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP384R1())])
def test_the_other_keys_are_served(tmp_path, key):
    pair = self_signed(tmp_path, key)
    with Server(None, security=Security(None, *pair)) as server, connect(server.address, tls_ca=pair[0]) as client:
        assert client.list_studies() == []
