"""A secured server and its workers on separate hosts, which are network namespaces on a private bridge."""

import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.client.objectives.support import until
from tests.system.farm.lab import Lab

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2"),
]

MAKE_SECRETS = Path(__file__).parents[2] / "deploy/make-secrets.sh"
ADDRESSES = {"server": "192.0.2.1", "near": "192.0.2.2", "far": "192.0.2.3"}
SERVER = f"{ADDRESSES['server']}:50051"


class Network(ExitStack):
    def __init__(self):
        super().__init__()
        self._name = f"zonat-{uuid.uuid4().hex[:8]}"

    def build(self):
        for host in ("switch", *ADDRESSES):
            subprocess.run(["ip", "netns", "add", f"{self._name}-{host}"], check=True)
            self.callback(subprocess.run, ["ip", "netns", "delete", f"{self._name}-{host}"], check=True)
        self._ip("switch", "link add name hub up type bridge")
        for host, address in ADDRESSES.items():
            self._ip("switch", f"link add name {host} up master hub type veth peer name eth0 netns {self._name}-{host}")
            self._ip(host, f"address add {address}/24 dev eth0")
            self._ip(host, "link set dev eth0 up")

    def _ip(self, host, command):
        subprocess.run(["ip", "-netns", f"{self._name}-{host}", *command.split()], check=True)

    def on(self, host):
        return "ip", "netns", "exec", f"{self._name}-{host}"

    def cut_off(self, host):
        """Its packets vanish, and neither end is told."""
        self._ip("switch", f"link set dev {host} nomaster")

    def join(self, host):
        self._ip("switch", f"link set dev {host} master hub")


@pytest.fixture
def network():
    with Network() as network:
        network.build()
        yield network


@pytest.fixture
def lab(network, tmp_path):
    subprocess.run([MAKE_SECRETS, tmp_path / "secrets", ADDRESSES["server"]], check=True)
    with Lab(tmp_path) as lab:
        lab.model(budget=60)
        lab.hold(after=20)
        yield lab


def serve(lab, network):
    secured = "--token-file", "secrets/token", "--tls-cert", "secrets/cert.pem", "--tls-key", "secrets/key.pem"
    server = lab.start("serve", "--listen", SERVER, *secured, prefix=network.on("server"))
    until(server.printed)
    return server


def work(lab, network, host, *options):
    secured = "--token-file", "secrets/token", "--tls-ca", "secrets/cert.pem"
    return lab.start("work", "study.toml", "--server", SERVER, *secured, *options, prefix=network.on(host))


def test_the_trial_of_a_worker_that_is_cut_off_goes_to_another_and_counts_once(lab, network):
    serve(lab, network)
    near, far = (work(lab, network, host, "--lease", 5) for host in ("near", "far"))
    lab.held(2)
    network.cut_off("far")
    lab.go_on()
    assert near.end().code == 0
    finished = lab.trials()
    until(lambda: "Trying again" in far.said())
    network.join("far")

    assert far.end().code == 0
    assert lab.trials() == finished
    assert (lab.status().succeeded, lab.status().reissued, len(lab.lines("runs"))) == (60, 1, 61)


def test_no_run_is_lost_or_repeated_when_the_server_vanishes_without_a_word_and_returns(lab, network):
    server = serve(lab, network)
    workers = [work(lab, network, host) for host in ("near", "far")]
    lab.held(2)
    network.cut_off("server")
    server.kill()
    server.wait()
    lab.go_on()
    until(lambda: all("Trying again" in worker.said() for worker in workers))
    serve(lab, network)
    network.join("server")

    assert [worker.end().code for worker in workers] == [0, 0]
    assert sorted(trial.value for trial in lab.trials()) == sorted(value for _, _, value in lab.lines("runs"))
    assert lab.status().succeeded == 60
