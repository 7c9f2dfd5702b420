import numpy as np
import pytest
from scipy import stats

from tests.server.optimizers.driver import drive
from zonat_server.optimizers.base import Progress
from zonat_server.optimizers.checkpoint import dump_state
from zonat_server.optimizers.domain import Domain, Kind
from zonat_server.optimizers.random_search import cover, latin_hypercube
from zonat_server.optimizers.registry import build

# A bounded, a half-open and a free real; an int in 1..5; a log-scaled int in 1..100; a switch; one of three choices.
MIXED = Domain(
    kinds=np.array([Kind.REAL] * 3 + [Kind.INTEGER] * 2 + [Kind.BINARY, Kind.CATEGORICAL], np.int8),
    lower=np.array([-1, 0, -np.inf, -1, 0, -1, 0]),
    upper=np.array([3, np.inf, np.inf, 1, np.log(100), 1, 2]),
    start=np.array([0.0, 0, 0, 0, 0, -1, 0]),
    origin=np.array([0.0, 0, 0, 3, 0, 0, 0]),
    step=np.array([1.0, 1, 1, 2, 1, 1, 1]),
    log=np.array([False] * 4 + [True] + [False] * 2),
)
LINE = Domain.box(np.array([-3.0]), np.array([3.0]))


def recommend(domain, objective, budget):
    optimizer = build("random", {}, domain, budget)
    state, log = drive(optimizer, objective, budget)
    return optimizer.recommend(state).point, state, log


def test_batches_that_cover_the_space_leave_no_wide_gap_and_differ_by_study():
    def covered(seed):
        rng, unseen = np.random.default_rng(seed), lambda: np.empty((0, 1))
        return np.sort([cover(LINE, 4, rng, 1, Progress(first, 0, unseen, seed)) for first in range(8, 40, 4)], None)

    studies = np.array([covered(seed) for seed in range(20)])
    assert np.diff(studies, prepend=-3, append=3).max() < 0.1 * 6
    assert len(np.unique(studies[:, 0])) == 20


@pytest.mark.parametrize("count", [3, 6, 12, 24])
def test_the_first_points_of_a_latin_hypercube_are_one_too(count):
    points = latin_hypercube(Domain.box(np.zeros(5), np.ones(5)), 24, np.random.default_rng(0), 1.0)[:count]
    assert (np.arange(count) == np.sort((count * points).astype(int), 0).T).all()


def test_every_kind_of_coordinate_has_its_distribution():
    *_, log = recommend(MIXED, lambda point, seed: 0.0, 6000)
    bounded, half_open, free, whole, log_whole, *_ = columns = MIXED.to_values(np.array([row[0] for row in log])).T
    for values, law in (bounded, stats.uniform(-1, 4)), (half_open, stats.halfnorm()), (free, stats.norm()):
        assert stats.kstest(values, law.cdf).pvalue > 0.001
    for values, levels in (whole, [1, 2, 3, 4, 5]), (columns[5], [-1, 1]), (columns[6], [0, 1, 2]):
        found, counts = np.unique(values, return_counts=True)
        assert list(found) == levels
        assert stats.chisquare(counts).pvalue > 0.001
    assert log_whole == pytest.approx(log_whole.round())
    assert (log_whole < 7.5).mean() == pytest.approx(np.log(7.5 / 0.5) / np.log(100.5 / 0.5), abs=0.02)


def test_recommends_a_point_that_can_be_run():
    point, *_ = recommend(MIXED, lambda x, seed: (x[3] - 0.5) ** 2 - x[5] + (x[6] != 2), 500)
    assert np.array_equal(point, MIXED.snap(point))
    assert list(point[[3, 5, 6]]) == [0.5, 1, 2]


def test_one_lucky_value_does_not_decide_the_recommendation():
    point, _, log = recommend(LINE, lambda x, seed: -50.0 if x[0] < -2.95 else (x[0] - 1) ** 2, 400)
    assert min(row[-1] for row in log) == -50
    assert point[0] == pytest.approx(1, abs=0.1)


def test_two_basins_are_not_averaged():
    point, *_ = recommend(LINE, lambda x, seed: (x[0] ** 2 - 4) ** 2, 1000)
    assert abs(point[0]) == pytest.approx(2, abs=0.2)


def test_the_state_does_not_grow():
    sizes = [len(dump_state(recommend(LINE, lambda x, seed: x[0], budget)[1])) for budget in (100, 5000)]
    assert sizes[1] < sizes[0] + 10
