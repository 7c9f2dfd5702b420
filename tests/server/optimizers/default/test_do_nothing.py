"""A test of quality must be able to fail: none may pass with a search that answers with its start.

This file is also the plugin that puts that search in the default method's place.
"""

import subprocess
import sys
from dataclasses import replace

import pytest

from zonat_server.optimizers import default
from zonat_server.optimizers.base import Recommendation, Summary
from zonat_server.optimizers.default.search import Search
from zonat_server.optimizers.random_search import RandomSearch


class DoNothing(RandomSearch):
    def update(self, state, results, rng):
        return replace(state, successes=state.successes + 1)

    def recommend(self, state):
        return Recommendation(self.domain.start, 0.0, 1.0, rivals=())

    def describe(self, state):
        return Summary(self.domain.start, self._spread)


def pytest_configure():
    assert default.Search is Search
    default.Search = lambda family: DoNothing(family.domain)


@pytest.mark.timeout(300)
def test_every_test_of_quality_fails_with_it():
    plugin = "tests.server.optimizers.default.test_do_nothing"
    command = [sys.executable, "-m", "pytest", "-q", "-rp", "--tb=no", "-p", plugin, "-m", "quality and not slow"]
    report = subprocess.run([*command, "tests/server/optimizers", "tests/server/study"], capture_output=True, text=True)
    assert [line for line in report.stdout.splitlines() if line.startswith("PASSED")] == []
    assert int(report.stdout.splitlines()[-1].partition(" failed")[0]) > 80
