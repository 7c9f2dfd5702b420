"""The examples do what they say, through `zonat run` with its default settings."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest

from tests.server.cli.running import ZONAT
from zonat_client.study_file import read_study_file

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
HELD_OUT = 2**31  # no trial has a seed from here up


def run(study, folder, *options, zonat=ZONAT):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ZONAT_", "PYTHONPATH"))}
    command = [*zonat, "run", study, "--json", *options]
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def true_value(file, params, runs):
    simulate = runpy.run_path(str(EXAMPLES / file))["simulate"]
    return fmean(simulate(params, HELD_OUT + number) for number in range(runs))


def start_of(example):
    parameters = read_study_file(EXAMPLES / example / "study.toml", to_run=True).spec.parameters
    return {name: parameter.start for name, parameter in parameters.items()}


def test_the_clinic_is_noisy_repeatable_and_moved_by_every_parameter():
    simulate, start = runpy.run_path(str(EXAMPLES / "clinic/clinic.py"))["simulate"], start_of("clinic")
    assert simulate(start, 1) == simulate(start, 1) != simulate(start, 2)
    assert len(start) >= 5
    assert all(simulate({**start, name: start[name] + 5}, 1) != simulate(start, 1) for name in start)


@pytest.mark.slow
def test_clinic(tmp_path):
    best = run(EXAMPLES / "clinic/study.toml", tmp_path)
    assert (best["improved"], best["feasible"], set(best["outputs"])) == (True, True, {"cost", "late", "wait"})
    clinic = runpy.run_path(str(EXAMPLES / "clinic/clinic.py"))
    runs = [clinic["simulate"](best["params"], HELD_OUT + number) for number in range(300)]
    assert 0.04 < fmean(run["late"] for run in runs) < 0.052  # both the limit and the rule bind
    assert 350 < max(clinic["appointments"](best["params"])) < 360 + 1e-9
    assert fmean(run["cost"] for run in runs) < 1920


@pytest.mark.slow
def test_front(tmp_path):
    front = run(EXAMPLES / "front/study.toml", tmp_path)["front"]
    assert len(front) >= 8
    assert all(each["confirmed"] for each in front)
    one_day, true = runpy.run_path(str(EXAMPLES / "clinic/clinic.py"))["one_day"], []
    for params in front[0]["params"], front[len(front) // 2]["params"], front[-1]["params"], start_of("front"):
        days = [one_day(params, HELD_OUT + number) for number in range(1000)]
        true.append((fmean(day["cost"] for day in days), fmean(sorted(day["wait"] for day in days)[900:])))
    costs, bad_waits = zip(*true, strict=True)
    assert costs[0] < costs[1] < costs[2]
    assert bad_waits[3] > bad_waits[0] > bad_waits[1] > bad_waits[2]
    assert costs[0] < 2050 < costs[3]
    assert bad_waits[2] < 12


@pytest.mark.slow
def test_mixed(tmp_path):
    best = run(EXAMPLES / "mixed/study.toml", tmp_path)
    assert best["improved"]
    assert best["value"] < best["start_value"] / 2


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_simopt(tmp_path):
    pytest.importorskip("simopt")
    assert true_value("simopt/network.py", {"arc_means": [8.0] * 13}, 2000) == pytest.approx(54.3, abs=1.5)
    best = run(EXAMPLES / "simopt/study.toml", tmp_path)
    assert (best["evaluations"], best["improved"]) == (10_000, True)
    assert true_value("simopt/network.py", best["params"], 2000) < 20


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_ngspice(tmp_path):
    best = run(EXAMPLES / "ngspice/study.toml", tmp_path)
    assert (best["improved"], best["failed_runs"]) == (True, 0)
    assert best["interval"][0] < best["interval"][1]  # the tolerances are drawn anew for each seed
    assert best["value"] < 0.25  # within half a decibel


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_zonat_does_the_job_outside_the_checkout(source, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip = [tmp_path / "venv/bin/python", "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", "--no-compile", package], check=True)
    folder, zonat = shutil.copytree(EXAMPLES / "clinic", tmp_path / "clinic"), tmp_path / "venv/bin/zonat"

    best = run("study.toml", folder, "--budget", "300", zonat=[zonat])
    assert (best["evaluations"], best["improved"]) == (300, True)
    subprocess.run([zonat, "report", "clinic", "-o", "clinic.html"], cwd=folder, check=True)
    assert "morning_gap" in (folder / "clinic.html").read_text()
    shutil.rmtree(tmp_path / "venv")  # a gigabyte
