"""`zonat run`, steered from another terminal."""

import os

import pytest

from tests.client.objectives.support import until
from tests.server.cli.running import zonat
from tests.system.farm.lab import Lab


@pytest.mark.slow
def test_a_run_is_paused_killed_resumed_and_finished_from_outside(tmp_path):
    with Lab(tmp_path) as lab:

        def steer(command, *more):
            assert zonat(command, *more, "--db", lab.db).exit_code == 0
            return lab.status()

        study_file = lab.model(budget=500)
        command = "run", "study.toml", "--workers", 1, "--budget", 300, "--until", "8h", "--json"
        lab.hold(after=25)
        first = lab.start(*command)
        lab.held(1)
        due = steer("pause", "demo").until
        lab.go_on()
        done = until(lambda: not (status := lab.status()).running and status.evaluations)
        first.kill()
        first.wait()

        os.utime(study_file, (2**32, 2**32))  # as a copy on another machine
        assert steer("work", study_file, "--max-time", 0).budget == 300
        lab.hold(after=done)
        second = lab.start(*command)
        until(lambda: "paused" in second.said())
        assert (lab.status().until, lab.status().evaluations) == (due, done)
        waiting = lab.start("wait", "demo", "--json")
        steer("resume", "demo")
        lab.held(1)
        budget = steer("finish", "demo").budget
        lab.go_on()
        answer = second.end().answer()
        assert (answer["confirmed"], answer["evaluations"] <= budget < 300) == (True, True)
        assert waiting.end().answer() == lab.start(*command).end().answer() == answer
