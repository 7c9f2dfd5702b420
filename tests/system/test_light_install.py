"""deploy/client, installed as a user would."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from tests.server.cli.running import serving

ROOT = Path(__file__).parents[2]
STUDY = """
name = "demo"
budget = 30

[parameters]
x = { low = -5, high = 5, start = 4 }

[objective]
python = "model.py:simulate"
"""


def test_it_has_the_version_and_the_floors_of_the_full_install():
    full, light = (
        tomllib.loads((ROOT / at / "pyproject.toml").read_text())["project"] for at in (".", "deploy/client")
    )
    assert (light["version"], light["requires-python"]) == (full["version"], full["requires-python"])
    assert set(light["dependencies"]) < set(full["dependencies"])


@pytest.mark.slow
def test_it_installs_from_git_is_small_and_runs_trials_against_a_server(tmp_path):
    def run(*command, code=0, cwd=tmp_path):
        done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout

    source, programs = tmp_path / "source", tmp_path / "light/bin"
    for folder in ("zonat_client", "deploy/client"):
        shutil.copytree(ROOT / folder, source / folder)
    for step in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m source"):
        run("git", *step.split(), cwd=source)
    run(sys.executable, "-m", "venv", "light")
    run(programs / "pip", "wheel", "--no-deps", f"git+{source.as_uri()}#subdirectory=deploy/client")
    shutil.rmtree(source)
    run(programs / "pip", "install", *tmp_path.glob("*.whl"))
    assert int(run("du", "-sk", "light").split()[0]) * 1024 <= 80e6

    zonat = programs / "zonat"
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "model.py").write_text("def simulate(params, seed): return (params['x'] - 1) ** 2")
    assert "(needs the full install)" in run(zonat, "--help")  # which loads every other command
    assert "light" in run(zonat, "--version")
    for command in (["run", "study.toml"], ["serve"], ["work", "study.toml"]):
        assert "needs the full install" in run(zonat, *command, code=2)
    with serving("--db", tmp_path / "served.db") as (_, address):
        at = "--server", address
        run(zonat, "create", "study.toml", *at)
        trial = json.loads(run(zonat, "ask", "demo", *at))
        run(zonat, "tell", "demo", trial["id"], (trial["params"]["x"] - 1) ** 2, *at)
        best = json.loads(run(zonat, "work", "study.toml", "--json", *at))
        assert (best["confirmed"], best["params"]["x"]) == (True, pytest.approx(1, abs=0.5))
        assert len(run(zonat, "export", "demo", *at).splitlines()) == best["evaluations"] + 1

    # Its script may have replaced that of a full install.
    (packages,) = tmp_path.glob("light/lib/*/site-packages")
    (packages / "full.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    assert "is copied" in run(zonat, "backup", "copy.db", "--db", "served.db")
