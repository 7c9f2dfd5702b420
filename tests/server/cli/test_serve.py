"""`zonat serve`, and the commands as its clients."""

import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.server.cli.running import printed, refusal, serving, zonat
from tests.server.service.certificates import self_signed
from zonat_server.service.server import Server

pytestmark = pytest.mark.usefixtures("folder")


def test_a_server_is_used_and_then_stopped_cleanly(folder):
    with serving("--dashboard", "127.0.0.1:0", stderr=subprocess.PIPE) as (process, address):
        environment = {"ZONAT_SERVER": address}
        assert zonat("create", "study.toml", env=environment).exit_code == 0
        (trial,) = printed("ask", "demo", "--server", address)
        assert zonat("tell", "demo", trial["id"], -1.5, env=environment).exit_code == 0
        assert printed("best", "demo", "--json")[0]["value"] == -1.5  # from the file that the server holds
        assert "in use" in refusal("serve", "--listen", "127.0.0.1:0", code=1)
        assert "port is taken" in refusal("serve", "--listen", address, "--db", "other.db", code=1)

        url = next(found[1] for line in process.stderr if (found := re.search(r"dashboard at (http://[^/]+)", line)))
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics") as page:
            assert b"zonat_" in page.read()

        process.send_signal(signal.SIGTERM)
        log = process.stderr.read()
        assert (process.wait(), process.stdout.read()) == (0, "")
    assert re.search(r"study 'demo': created.*SIGTERM.*stopped", log, re.DOTALL)
    assert not Path("zonat.db-wal").exists()


def test_token_and_tls(folder):
    certificate, key = self_signed(folder)
    Path("token").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    with serving("--token-file", "token", "--tls-cert", certificate, "--tls-key", key) as (process, address):
        command = "list", "--json", "--server", address
        assert printed(*command, "--tls-ca", certificate, "--token-file", "token") == [[]]
        assert printed(*command, env={"ZONAT_TOKEN": "secret", "ZONAT_TLS_CA": str(certificate)}) == [[]]
        assert "needs a token" in refusal(*command, "--tls-ca", certificate, code=1)
        assert "ZONAT_TLS_CA" in refusal(*command, "--token-file", "token", "--wait", 0, code=1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--listen", "0.0.0.0:0"], "needs a token"),
        (["--listen", "50051"], "HOST:PORT"),
        (["--token-file", "absent"], "--token-file: cannot read"),
        (["--token-file", "empty"], "--token-file: a token has"),
        (["--tls-cert", "empty"], "both --tls-cert and --tls-key"),
    ],
)
def test_unsafe_or_bad_options_are_refused(options, message):
    Path("empty").touch()
    assert message in refusal("serve", *options)
    assert not Path("zonat.db").exists()


def test_db_overrides_the_environment_but_not_server(demo):
    with Server(None) as server:
        environment = {"ZONAT_SERVER": server.address}
        assert printed("list", "--json", env=environment) == [[]]
        assert printed("list", "--json", "--db", "zonat.db", env=environment) != [[]]
        assert "not both" in refusal("list", "--db", "zonat.db", "--server", server.address)
    assert "--server is empty" in refusal("list", "--server", "")


def test_a_remote_ask_loads_nothing_heavy(demo):
    with Server("zonat.db") as server:
        command = [sys.executable, "-X", "importtime", "-m", "zonat_server.cli", "ask", "demo", "--server"]
        done = subprocess.run([*command, server.address], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "grpc" in loaded
    assert not loaded & {"numpy", "scipy", "sklearn", "ray", "matplotlib", "numba", "pydantic", "rich"}
