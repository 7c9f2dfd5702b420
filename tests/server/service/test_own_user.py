"""With no set-up, a server is for the user who started it."""

import os
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest

from tests.server.service.test_security import DIRECT, codes
from zonat_client import UnauthenticatedError, ZonatError, connect
from zonat_client.tokens import find_token
from zonat_server.service.peers import PEERS_ARE_KNOWN
from zonat_server.service.security import Security
from zonat_server.service.server import Server

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be a second user")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for folder in ("home", "temp"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path / "home"


@contextmanager
def listening(address):
    """Another user's server, which notes the tokens that it is sent."""
    heard = []

    class Notes(grpc.GenericRpcHandler):
        def service(self, details):
            heard.append(dict(details.invocation_metadata).get("authorization", "").removeprefix("Bearer "))

    server = grpc.server(ThreadPoolExecutor(1), [Notes()])
    server.add_insecure_port(address)
    server.start()
    try:
        yield heard
    finally:
        server.stop(None).wait()


def test_only_a_client_that_can_read_the_token_gets_in(server, client, home, monkeypatch):
    assert client.list_studies() == []
    assert codes(grpc.insecure_channel(server.address, DIRECT), []) == {grpc.StatusCode.UNAUTHENTICATED}
    assert [path.stat().st_mode & 0o777 for path in sorted(home.rglob("*"))] == [0o700, 0o600]
    monkeypatch.setenv("HOME", str(home / "other"))
    with connect(server.address) as other, pytest.raises(UnauthenticatedError, match="the user who started it"):
        other.list_studies()
    server.close()
    assert not list((home / ".zonat").iterdir())


def test_a_client_outlives_restarts_and_whoever_held_the_port_between_them_learns_nothing(server, client):
    client.list_studies()
    server.close()
    with listening(server.address) as heard, pytest.raises(ZonatError):
        client.list_studies()
    assert heard
    with Server(None, server.address, server.security):
        assert client.list_studies() == []
        with connect(server.address, token=heard[-1]) as other, pytest.raises(UnauthenticatedError):
            other.list_studies()


def test_the_token_goes_to_no_other_address(server):
    port = int(server.address.rpartition(":")[2])
    for address in (f"127.0.0.2:{port}", f"[::1]:{port}", f"127.0.0.1:{port - 1}", f"farm.example:{port}"):
        assert find_token(address) is None


def test_localhost_does_not_lead_to_another_listener_on_ipv6(server):
    port = server.address.rpartition(":")[2]
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    with listening(f"[::1]:{port}") as heard, connect(f"localhost:{port}") as client:
        assert (client.list_studies(), heard) == ([], [])


def test_a_server_that_is_refused_the_port_leaves_the_token_alone(server):
    with pytest.raises(ZonatError, match="port is taken"):
        Server(None, server.address)
    assert find_token(server.address) == server.security.token


def test_machines_that_share_a_home_keep_their_tokens_apart(server, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "another-node")
    assert find_token(server.address) is None


@pytest.mark.parametrize("fault", ["missing", "not writable", "open to all"])
def test_a_home_that_will_not_do_is_passed_over(home, monkeypatch, fault):
    if fault == "open to all":
        (home / ".zonat").mkdir()
        (home / ".zonat").chmod(0o777)
    else:
        monkeypatch.setenv("HOME", str(home / "absent") if fault == "missing" else "/proc")
    with Server(None) as server, connect(server.address) as client:
        assert client.list_studies() == []
        assert not list(home.glob("*/*"))


@needs_root
def test_a_folder_that_another_user_made_is_not_used(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home / "absent"))
    (folder := Path(tempfile.gettempdir(), "zonat-0")).mkdir(0o700)
    os.chown(folder, NOBODY, NOBODY)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with pytest.raises(ZonatError, match=r"another user owns it.*ZONAT_TOKEN"):
        Server(None, address)
    Server(None, address, Security("sesame")).close()


def test_a_given_token_is_the_only_one_and_insecure_means_none(home):
    with Server(None, security=Security("sesame")) as server, connect(server.address) as client:
        with pytest.raises(UnauthenticatedError, match="set ZONAT_TOKEN"):
            client.list_studies()
        assert server.security.page_key == Security("sesame").page_key != Security("other").page_key
        assert not server.security.accepts(server.security.page_key)
    with Server(None, security=Security(insecure=True)) as server, connect(server.address, token="any") as client:
        assert client.list_studies() == []
    assert not list(home.iterdir())


@needs_root
@pytest.mark.skipif(not PEERS_ARE_KNOWN, reason="needs Linux")
@pytest.mark.parametrize("user", [0, NOBODY])
def test_a_connection_shows_its_user(user):
    private = Security().in_force()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        address = listener.getsockname()
        program = f"import os, socket; os.setuid({user}); s = socket.socket(); s.connect({address}); input()"
        with subprocess.Popen([sys.executable, "-S", "-c", program], stdin=subprocess.PIPE) as caller:
            connection, _ = listener.accept()
            admitted = private.admits(connection), Security("sesame").admits(connection)
            caller.communicate(b"\n")
        with connection:
            assert admitted == (user == 0, False)
            assert not private.admits(connection)  # the kernel may list what is left of it as root's
