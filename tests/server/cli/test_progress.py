import os
import sys

from zonat_client import Float
from zonat_client.farm.loop import echo
from zonat_server import open_local
from zonat_server.cli.progress import Meter, showing_progress


def test_the_line_shows_counts_estimate_and_time_left_and_estimates_take_little_time(monkeypatch):
    now, estimates = [0.0], []
    study = open_local().create_study("demo", {"x": Float(0, 1)}, budget=100, method="random")
    meter = Meter(study, lambda: now[0])
    assert meter.lines(meter.observe()) == ["0/100 done, 0 running, 0 failed"]

    now[0] = 1000  # Ray's start
    trials = study.ask(12)
    meter.observe()
    now[0] += 20
    study.tell_many((trial, 3.0) for trial in trials[:9])
    study.fail(trials[9])
    best = study.best

    def slow_best():
        estimates.append(now[0])
        now[0] += 1
        return best()

    monkeypatch.setattr(study, "best", slow_best)
    counts, estimate = meter.lines(meter.observe())
    assert counts == "10/100 done, 2 running, 1 failed, 0:03:00 left"
    assert estimate.startswith("estimate 3")

    for trial, seconds in zip(trials[10:], (20, 10), strict=True):
        study.tell(trial, 3.0)
        now[0] += seconds
        meter.lines(meter.observe())
    assert estimates == [1020, 1051]


def test_what_an_objective_prints_on_a_terminal_is_not_markup(monkeypatch):
    study = open_local().create_study("demo", {"x": Float(0, 1)}, budget=100, method="random")
    reader, writer = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(reader, "rb", buffering=0) as screen, os.fdopen(writer, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        with showing_progress(study):
            assert sys.stderr is not terminal  # the display is live
            echo(b"reading [/data/mesh] [red] :x:")
        print("end", file=terminal, flush=True)
        shown = b""
        while b"end" not in shown:
            shown += screen.read(4096)
    assert b"reading [/data/mesh] [red] :x:" in shown
