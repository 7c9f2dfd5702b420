"""The files in deploy/, as far as they can be checked without Docker, Kubernetes, Slurm or systemd running.

Their own zonat commands are run, with paths and ports moved into a scratch folder and onto loopback.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.server.cli.running import refusal, serving, zonat
from zonat_server.cli import app

DEPLOY = Path(__file__).parents[2] / "deploy"
CLINIC = DEPLOY.parent / "examples/clinic"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
_, STATEFUL_SET = yaml.safe_load_all((DEPLOY / "kubernetes/server.yaml").read_text())
RAY_JOB, _ = yaml.safe_load_all((DEPLOY / "kubernetes/study.yaml").read_text())
(CONTAINER,) = STATEFUL_SET["spec"]["template"]["spec"]["containers"]
UNIT = (DEPLOY / "zonat.service").read_text()
PROBE = SERVICES["zonat"]["healthcheck"]["test"]
SERVERS = {
    "compose": (SERVICES["zonat"]["command"], PROBE),
    "kubernetes": (shlex.join(CONTAINER["args"]), shlex.join(CONTAINER["readinessProbe"]["exec"]["command"])),
    "systemd": (re.search(r"ExecStart=(.*)", UNIT.replace("\\\n", ""))[1], PROBE),
}
DRIVER_NODE, DRIVER = SERVICES["driver"]["command"][2].split(" && exec ")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture
def secrets(tmp_path):
    subprocess.run([DEPLOY / "make-secrets.sh", tmp_path / "secrets", "farm.example", "192.0.2.1"], check=True)
    return tmp_path / "secrets"


def moved(command, secrets, address="127.0.0.1:0"):
    """The options of a zonat command."""
    command = re.sub(r"/run/secrets(/zonat)?|\$\{CREDENTIALS_DIRECTORY\}|/data|%S/zonat", str(secrets), command)
    return shlex.split(re.sub(r"[\d.]+:(50051|8080)", address, command))[2:]


@pytest.mark.parametrize("command", [*(command for pair in SERVERS.values() for command in pair), DRIVER])
def test_zonat_takes_the_options(command):
    _, name, *options = shlex.split(command)
    given = app.get_command(None, name).make_context(name, options).params
    assert given["token_file"]
    assert given.get("tls_cert") or given["tls_ca"]
    assert not given["insecure"]


def test_the_unit_has_no_specifier_that_systemd_249_lacks():
    assert set(re.findall("%.", UNIT)) <= {"%S", "%C"}


def test_the_ray_job_names_the_images_ray():
    assert f"ARG RAY_VERSION={RAY_JOB['spec']['rayClusterSpec']['rayVersion']}\n" in (DEPLOY / "Dockerfile").read_text()


def test_the_submitter_has_the_heads_image_and_restrictions():
    """KubeRay's default has only the image."""
    head = RAY_JOB["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    submitter = RAY_JOB["spec"]["submitterPodTemplate"]["spec"]
    assert submitter["restartPolicy"] == "Never"  # a Job refuses the default
    for key in ("runAsNonRoot", "seccompProfile"):
        assert submitter["securityContext"][key] == head["securityContext"][key]
    for key in ("image", "securityContext"):
        assert submitter["containers"][0][key] == head["containers"][0][key]
    assert submitter.get("imagePullSecrets") == head.get("imagePullSecrets")


def test_the_ray_job_runs_the_same_command_as_compose():
    entrypoint = RAY_JOB["spec"]["entrypoint"].replace("/secrets/zonat", "/secrets")
    assert entrypoint.replace("/examples/clinic", "/study") == DRIVER


@pytest.mark.slow
@pytest.mark.parametrize("command", [SERVICES["ray-head"]["command"], SERVICES["ray-worker"]["command"], DRIVER_NODE])
def test_ray_takes_the_options(command):
    from ray.scripts.scripts import start

    options = shlex.split(command.replace("${CPUS:-1}", "1"))[2:]
    given = start.make_context("start", options).params  # parsed, not run
    assert given["head"] or given["address"] == "ray-head:6379"


@pytest.mark.slow
@needs("openssl")
@pytest.mark.parametrize("platform", SERVERS)
def test_the_server_starts_secured_and_passes_its_probe(platform, secrets):
    server, probe = SERVERS[platform]
    with serving(*moved(server, secrets)) as (process, address):
        assert zonat("list", *moved(probe, secrets, address)).exit_code == 0
        assert "needs a token" in refusal("list", "--server", address, "--tls-ca", secrets / "cert.pem", code=1)
        process.terminate()
        assert process.wait() == 0


@pytest.mark.slow
@needs("openssl")
def test_secrets_are_private_and_never_replaced(secrets):
    token = (secrets / "token").read_text()
    assert subprocess.run([DEPLOY / "make-secrets.sh", secrets]).returncode != 0
    assert (secrets / "token").read_text() == token
    assert secrets.stat().st_mode & 0o077 == 0


@pytest.mark.slow
@needs("openssl")
def test_two_tasks_of_the_job_array_finish_a_study(secrets, tmp_path):
    study = shutil.copytree(CLINIC, tmp_path / "clinic") / "study.toml"
    study.write_text(re.sub(r"budget = \d+", "budget = 300", study.read_text()))
    with serving(*moved(SERVERS["systemd"][0], secrets)) as (_, address):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | {"ZONAT_SERVER": address, "PATH": path}
        tasks = [subprocess.Popen(["bash", DEPLOY / "work.sbatch", study, secrets], env=environment) for _ in range(2)]
        assert [task.wait() for task in tasks] == [0, 0]
        best = json.loads(zonat("best", "clinic", "--json", *moved(PROBE, secrets, address)).stdout)
    assert (best["evaluations"], best["improved"]) == (300, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(command, id=command.split()[0], marks=needs(command.split()[0]))
        for command in (
            "shellcheck make-secrets.sh work.sbatch",
            "docker-compose -f compose.yaml config --quiet",
            "kubectl kustomize kubernetes",
        )
    ],
)
def test_each_platform_reads_its_files(command):
    done = subprocess.run(command.split(), cwd=DEPLOY, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


@pytest.mark.slow
@needs("systemd-analyze")
def test_systemd_reads_the_unit(tmp_path):
    (tmp_path / "zonat.service").write_text(UNIT.replace("/opt/zonat/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "zonat.service"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
