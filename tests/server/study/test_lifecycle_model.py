"""A study's lifecycle against a simple model of it, through any order of calls, delays and restarts."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.server.study.support import SPACE, Clock, issued, open_client, spend
from zonat_client import ConflictError, Receipt

LEASE = 10


@dataclass
class Expected:
    attempt: int
    ends: float | None  # None while nobody holds it
    lost: int = 0
    result: tuple | None = None  # (attempt, value)


class Lifecycle(RuleBasedStateMachine):
    @initialize(budget=st.integers(3, 30))
    def create(self, budget):
        self.folder, self.clock, self.budget = tempfile.TemporaryDirectory(), Clock(), budget
        self.client = open_client(Path(self.folder.name) / "a.db", self.clock)
        self.study = self.client.create_study("demo", SPACE, budget=budget, seed=1, method="random")
        # One success, so that failures count; a study that fails from the start has tests of its own.
        self.handed, self.asks = spend(self.study, lambda trial: 0.0, most=1), {}
        self.model = {1: Expected(1, None, result=(1, 0.0))}

    def take_back(self, expected, lost):
        expected.ends, expected.lost = None, expected.lost + lost
        if expected.lost == 3:
            expected.result = (None, None)

    def holds(self, trial):
        expected = self.model[trial.id]
        return not expected.result and expected.ends is not None and expected.attempt == trial.attempt

    @rule(count=st.integers(1, 6))
    def ask(self, count):
        for expected in self.model.values():
            if not expected.result and expected.ends is not None and expected.ends <= self.clock.now:
                self.take_back(expected, lost=True)
        waiting = [number for number, e in sorted(self.model.items()) if not e.result and e.ends is None]
        request = str(len(self.handed))
        trials = self.study.ask(count, lease=LEASE, request_id=request)
        assert [trial.id for trial in trials][: len(waiting)] == waiting[:count]
        assert all(trial.id not in self.model for trial in trials[len(waiting) :])
        for trial in trials:
            expected = self.model.setdefault(trial.id, Expected(0, None))
            expected.attempt, expected.ends = expected.attempt + 1, self.clock.now + LEASE
            assert trial.attempt == expected.attempt
        if trials:
            self.asks[request] = trials
            self.handed += trials
        else:  # it never says "wait" with nothing to wait for
            assert trials.finished == all(expected.result for expected in self.model.values())

    @precondition(lambda self: self.asks)
    @rule(data=st.data())
    def repeat_an_ask(self, data):
        request, trials = data.draw(st.sampled_from(sorted(self.asks.items())))
        again = self.study.ask(len(trials), request_id=request)
        assert (issued(again), [t.attempt for t in again]) == (issued(trials), [t.attempt for t in trials])

    @rule(data=st.data(), value=st.sampled_from([1.0, 2.0, None]))
    def tell(self, data, value):
        trial = data.draw(st.sampled_from(self.handed[::-1]))
        expected = self.model[trial.id]

        def send():
            return self.study.fail(trial, "why") if value is None else self.study.tell(trial, value)

        if not expected.result:
            assert send() == Receipt.ACCEPTED
            expected.result = trial.attempt, value
        elif expected.result[0] != trial.attempt:
            assert send() == Receipt.SUPERSEDED
        elif expected.result[1] == value:
            assert send() == Receipt.DUPLICATE
        else:
            with pytest.raises(ConflictError):
                send()

    @rule(data=st.data())
    def renew(self, data):
        trial = data.draw(st.sampled_from(self.handed[::-1]))
        assert self.study.renew([trial]) == [self.holds(trial)]
        if self.holds(trial):
            self.model[trial.id].ends = self.clock.now + LEASE

    @rule(data=st.data(), lost=st.booleans())
    def release(self, data, lost):
        trial = data.draw(st.sampled_from(self.handed[::-1]))
        self.study.release([trial], lost=lost)
        if self.holds(trial):
            self.take_back(self.model[trial.id], lost)

    @rule(seconds=st.sampled_from([4, 11]))
    def wait(self, seconds):
        self.clock.now += seconds

    @rule(change=st.integers(-10, 10))
    def change_budget(self, change):
        wanted = max(len(self.model), self.budget + change)
        self.budget = self.study.set_budget(wanted).budget
        assert wanted <= self.budget <= max(wanted, len(self.model) + 2)  # two runs are kept to confirm the answer

    @rule()
    def finish(self):
        before, self.budget = self.budget, self.study.finish().budget
        assert len(self.model) <= self.budget <= before
        assert self.study.finish().budget == self.budget

    @rule()
    def restart(self):
        self.client.close()
        self.client = open_client(Path(self.folder.name) / "a.db", self.clock)
        self.study = self.client.study("demo")

    @invariant()
    def agrees_with_the_model(self):
        results = {number: e.result[1] for number, e in self.model.items() if e.result}
        trials, status = list(self.study.trials()), self.study.status()
        assert [trial.id for trial in trials] == sorted(self.model)
        assert {trial.id: trial.value for trial in trials if trial.finished_at} == results
        assert (status.evaluations, status.failed) == (len(results), list(results.values()).count(None))
        assert status.running == sum(not e.result and (e.ends or 0) > self.clock.now for e in self.model.values())
        assert len(trials) <= self.budget
        assert status.finished == (len(results) == self.budget)

    def teardown(self):
        if hasattr(self, "study"):
            self.clock.now += LEASE
            spend(self.study, batch=7)
            assert self.study.best().evaluations == len(list(self.study.trials())) == self.budget
            self.client.close()
            self.folder.cleanup()


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(
    max_examples=40, stateful_step_count=50, deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)
