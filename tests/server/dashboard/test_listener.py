import base64
import socket
import ssl
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.server.dashboard.scenes import PLANE, bowl, run, text
from tests.server.service.certificates import self_signed
from zonat_client import InvalidInputError, UnauthenticatedError, ZonatError, connect
from zonat_server.dashboard import serve_page
from zonat_server.service.security import Security
from zonat_server.service.server import Server

ANY_PORT = "127.0.0.1:0"


def fetch(url, target=None, method="GET", tls=None, **headers):
    parts = urlsplit(url)
    connection = HTTPSConnection(parts.netloc, context=tls) if tls else HTTPConnection(parts.netloc)
    try:
        connection.request(method, target or f"{parts.path}?{parts.query}", headers=headers)
        reply = connection.getresponse()
        reply.body = reply.read().decode()
        return reply
    finally:
        connection.close()


@pytest.fixture
def server():
    with Server(None) as server:
        yield server


def test_the_list_a_study_and_the_metrics(server):
    name = "a/b & c?#%é"
    with serve_page(server, ANY_PORT) as url:
        assert "no study yet" in fetch(url).body
        run(server.client.create_study(name, PLANE, budget=50, method="random"), bowl, 5)
        page = fetch(url, "/" + fetch(url).headers["Location"])  # a lone study opens at once
        assert f"{name} searching 5 of 50 evaluations" in text(page.body)
        assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        server.client.create_study("other", PLANE, budget=10)
        assert f"{name} searching" in text(fetch(url).body)
        metrics = {family.name: family for family in text_string_to_metric_families(fetch(url, "/metrics").body)}
        assert {sample.value for sample in metrics["zonat_budget"].samples} == {50, 10}
        assert [fetch(url, target).status for target in ("/?study=none", "/?study=%00", "/zonat.db")] == [404] * 3
        assert [fetch(url, method=method).status for method in ("POST", "PUT", "DELETE")] == [501] * 3
    with pytest.raises(ConnectionError):
        fetch(url)


def test_a_name_that_comes_to_mean_another_study(server):
    run(server.client.create_study("s", PLANE, budget=50, method="random"), bowl, 5)
    with serve_page(server, ANY_PORT, study="s") as url:
        assert "5 of 50" in text(fetch(url).body)
        server.client.delete_study("s")
        assert fetch(url).status == 404
        server.client.create_study("s", PLANE, budget=70, method="random")
        assert "0 of 70" in text(fetch(url).body)


def test_on_loopback_only_loopback_names_are_answered(server):
    with serve_page(server, ANY_PORT) as url:
        for target in ("/", "/metrics"):
            for host in ("localhost:9000", "LOCALHOST", "127.0.0.1", "[::1]:80"):  # a tunnel may change the port
                assert fetch(url, target, Host=host).status == 200
            for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test", "", "["):
                assert fetch(url, target, Host=host).status in (400, 421)


def test_the_token_or_the_key_is_needed_and_the_key_only_reads():
    def basic(credentials):
        return f"Basic {base64.b64encode(credentials).decode()}"

    with Server(None, security=Security("se:cret")) as server, serve_page(server, ANY_PORT) as url:
        key = urlsplit(url).query.removeprefix("key=")
        assert "cret" not in url
        assert fetch(url).status == 200
        for target in ("/", "/metrics", "/?key=", "/?key=wrong%ff", "/?study=none"):
            for wrong in ("", "Bearer ", "Bearer wrong", "se:cret", "Basic !", basic(b"me:wrong"), basic(b"\xff")):
                assert fetch(url, target, Authorization=wrong).status == 401
        assert fetch(url, "/").headers["WWW-Authenticate"].startswith("Basic")
        for right in ("Bearer se:cret", basic(b"me:se:cret")):
            assert [fetch(url, target, Authorization=right).status for target in ("/", "/metrics")] == [200, 200]
        with connect(server.address, token=key) as client, pytest.raises(UnauthenticatedError):
            client.list_studies()


def test_tls_refuses_plain_text_and_a_silent_caller_holds_up_nobody(tmp_path):
    certificate, key = self_signed(tmp_path)
    with Server(None, security=Security("secret", certificate, key)) as server, serve_page(server, ANY_PORT) as url:
        assert url.startswith("https://")
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)):
            with pytest.raises(ConnectionError):
                fetch(url)
            assert fetch(url, tls=ssl.create_default_context(cafile=certificate)).status == 200


def test_an_unsafe_or_taken_address_is_refused(server):
    with pytest.raises(InvalidInputError, match="needs a token"), serve_page(server, "0.0.0.0:0"):
        pass
    with pytest.raises(ZonatError, match="cannot listen on"), serve_page(server, server.address):
        pass
