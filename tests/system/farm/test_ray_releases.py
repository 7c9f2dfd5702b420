"""The oldest Ray that zonat takes, the newest, and one between. Each is installed in an environment of its own.

Everything runs in a network that has only loopback, so that if a test ever fails, nothing has left the machine.
"""

import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pytest

RELEASES = ["2.54.0", "2.58.0", "2.61.0"]
ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-o", "trace"]
ROOT = Path(__file__).parents[3]

# As a program that uses Ray Tune does.
IMPORTS_RAY_FIRST = """
import ray
from zonat_client.farm.cluster import local_ray
with local_ray(num_cpus=1):
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
"""
# Each argument is the Python of a driver. A node that cannot load the model has to be avoided.
JOINS_A_CLUSTER = """
import os, subprocess, sys
from tests.system.farm.cluster import Cluster
with Cluster(num_cpus=1, ray_client_server_port=10001) as cluster:
    broken = cluster.add(num_cpus=1)
    with open("model.py", "a") as model:
        print(f"\\nassert os.environ['RAY_RAYLET_PID'] != '{broken}'", file=model)
    for python in sys.argv[1:]:
        for address in (cluster.address, "ray://127.0.0.1:10001"):
            command = [python, "-m", "zonat_server.cli", "run", "study.toml", "--ray", address]
            command += ["--db", f"{len(os.listdir())}.db"]
            print("exit", subprocess.run(command, env=os.environ | cluster.environment).returncode, flush=True)
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(shutil.which, ("strace", "unshare", "ip"))), reason="needs strace and iproute2"),
]


@pytest.fixture(scope="module")
def python_with(tmp_path_factory):
    @cache
    def python_with(release):
        """All else comes from this environment."""
        if release == version("ray"):
            return sys.executable
        venv.create(folder := tmp_path_factory.mktemp(f"ray-{release}"), symlinks=True)
        python = folder / "bin/python"
        pip = [sys.executable, "-m", "pip", "--python", python]
        subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-compile", f"ray=={release}"], check=True)
        packages = sysconfig.get_path("purelib", vars={"base": folder})
        Path(packages, "others.pth").write_text("\n".join([str(ROOT), *site.getsitepackages()]))
        return str(python)

    return python_with


def run_alone(lab, *command):
    environment = lab.environment | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([*ALONE, *command], cwd=lab.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def assert_only_loopback(lab):
    addresses = re.findall(r'inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"', (lab.folder / "trace").read_text())
    assert len(addresses) > 10
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize("release", RELEASES)
def test_a_run_neither_binds_nor_connects_off_loopback_and_has_a_token(lab, python_with, release):
    assert len(lab.environment["TMPDIR"]) > 40  # too long for Ray's sockets
    lab.model("assert os.environ['RAY_AUTH_MODE'] == 'token' and 'RAY_AUTH_TOKEN' not in os.environ")
    lab.environment = {name: value for name, value in lab.environment.items() if not name.startswith("RAY_")}
    ended = lab.start("run", "study.toml", "--json", prefix=[*ALONE, *STRACE], python=python_with(release)).end()
    assert ended.answer()["evaluations"] == 60
    assert "Warning" not in ended.stderr
    assert_only_loopback(lab)


@pytest.mark.parametrize("release", RELEASES)
def test_nor_does_a_program_that_imported_ray_first(lab, python_with, release):
    run_alone(lab, *STRACE, python_with(release), "-c", IMPORTS_RAY_FIRST)
    assert_only_loopback(lab)


@pytest.mark.parametrize(("release", "other"), list(zip(RELEASES, RELEASES[-1:] + RELEASES[:-1], strict=True)))
def test_a_cluster_runs_a_study_and_a_driver_of_another_release_is_told_what_to_install(
    lab, python_with, release, other
):
    lab.model(budget=40)
    done = run_alone(lab, python_with(release), "-c", JOINS_A_CLUSTER, python_with(release), python_with(other))
    assert re.findall(r"^exit (\d+)$", done.stdout, re.MULTILINE) == ["0", "0", "1", "1"], done.stderr
    direct, client = re.findall(r'run: pip install "(.*)"', done.stderr)
    assert direct == f"ray=={release}"
    assert client in (f"ray[client]=={release}", "ray[client]==THAT_VERSION")  # Ray Client may fail before it tells
