"""zonat works at the lowest versions that pyproject.toml allows of the libraries that its interfaces are built on."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LIBRARIES = {"pydantic", "gest-api", "protobuf", "grpcio", "grpcio-health-checking", "grpcio-reflection"}
TESTS = (
    "tests/client/test_parameters.py",
    "tests/client/test_study_file.py",
    "tests/server/adapters/test_gest.py",
    "tests/server/service/test_calls.py",
)
VERSIONS = "import sys, importlib.metadata as m; print(*(f'{name}=={m.version(name)}' for name in sys.argv[1:]))"


@pytest.mark.slow
def test_at_the_lowest_versions(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["gest"]]
    floors = {name: floor for name, _, floor in (each.partition(">=") for each in declared) if name in LIBRARIES}
    assert {name for name, floor in floors.items() if floor} == LIBRARIES
    pins = [f"{name}=={floor}" for name, floor in floors.items()]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path, *pins], check=True)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert python("-c", VERSIONS, *floors).split() == pins
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", *TESTS)
