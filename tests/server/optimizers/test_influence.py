import numpy as np
import pytest
from scipy import stats

from zonat_server.optimizers.base import Excesses
from zonat_server.optimizers.default.noise.risk import risk_scores
from zonat_server.optimizers.influence import scores
from zonat_server.optimizers.terms import Measure, Part, Terms

Z = stats.norm.ppf(0.95)
NORMAL = {Part(0, Measure.CVAR, 0.95): stats.norm.pdf(Z) / 0.05, Part(0, Measure.QUANTILE, 0.95): Z}
NORMAL[Part(0, Measure.QUANTILE, 0.05)] = -Z


@pytest.mark.parametrize("count", [30, 200])
@pytest.mark.parametrize(("part", "truth"), NORMAL.items())
def test_scores_estimate_a_measure_and_its_error(part, truth, count):
    samples = np.random.default_rng(0).normal(size=(400, count, 1))
    table = np.array([scores(Terms((part,), 0), each, np.zeros(count, int))[:, 0] for each in samples])
    spread = table.mean(1).std()
    assert abs(table.mean() - truth) < spread / 3
    # The error allows for that of the threshold, which is large when under two runs are in the tail.
    assert 0.8 < np.sqrt(table.var(1, ddof=1).mean() / count) / spread < (1.35 if count > 100 else 2)


def test_scenarios_count_equally_however_often_they_ran_and_their_differences_are_no_noise():
    scenarios = np.array([0] * 8 + [1, 1, 2, 2])
    values = np.array([1.0, 10, 4])[scenarios, None]
    terms = Terms((Part(0, Measure.MEAN), Part(1, Measure.WORST)), 1, 3)
    assert scores(terms, np.c_[values, values], scenarios) == pytest.approx(np.tile([5, 10], (12, 1)))


def test_the_model_stands_in_for_a_scenario_that_has_not_run():
    model = Excesses(np.array([[0.0, 1, 8]]), np.ones((1, 3)), np.ones((1, 3)))
    found = scores(Terms((Part(0, Measure.MEAN),), 0, 3), np.array([[2.0], [3]]), np.array([0, 1]), model)
    assert found.mean() == pytest.approx((2 + 3 + 10) / 3)


@pytest.mark.parametrize(("part", "truth"), NORMAL.items())
def test_in_the_search_scores_follow_a_scale_that_the_model_misjudges(part, truth):
    rng = np.random.default_rng(0)
    x, ones = rng.random((20_000, 1)), np.ones(20_000)
    found = risk_scores(part, x, x[:, 0] + (1 + x[:, 0]) * rng.normal(size=len(x)), 0.8 * x[:, 0], ones, ones)
    assert np.polyfit(x[:, 0], found, 1) == pytest.approx([1 + truth, truth], abs=0.3)
