from pathlib import Path

import pytest

from tests.server.cli.running import zonat

STUDY = """
name = "demo"
budget = 40
seed = 1
method = "random"

[parameters]
x = { low = -5, high = 5, start = 4 }
k = { type = "int", low = 0, high = 9 }
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with a study file and no database."""
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(STUDY)
    return tmp_path


@pytest.fixture
def demo(folder):
    assert zonat("create", "study.toml").exit_code == 0
