import pytest

from zonat_client import Trial
from zonat_client.farm.bundles import Bundles


def bundles(workers, budget, seconds):
    bundles = Bundles()
    bundles.plan(workers, budget)
    for each in seconds:
        bundles.observe(each)
    return bundles


@pytest.mark.parametrize(
    ("workers", "budget", "seconds", "size"),
    [
        (2, 10_000, [], 1),
        (2, 10_000, [1e-4], 16),
        (2, 10_000, [0.004], 5),
        (2, 10_000, [0.5], 1),
        (2, 10_000, [1e-4, 3.0], 1),
        (2, 600, [1e-4], 3),
        (200, 10_000, [1e-4], 1),
        (2000, 10**7, [1e-4], 5),
        (1, 10_000, [1e-4], 1),
    ],
)
def test_only_quick_trials_of_a_large_budget_are_bundled(workers, budget, seconds, size):
    assert bundles(workers, budget, seconds).size() == size


def test_a_trial_that_was_lost_goes_alone():
    quick = bundles(2, 600, [1e-4])
    quick.waiting += [Trial(number, {}, 1, 0, "sample", lost=int(number == 2)) for number in range(7)]
    assert [[trial.id for trial in quick.take()] for _ in range(4)] == [[0, 1], [2], [3, 4, 5], [6]]
