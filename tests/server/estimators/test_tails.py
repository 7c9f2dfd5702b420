import numpy as np
import pytest

from zonat_server.estimators import tails

CORE = np.random.default_rng(0).normal(size=400).clip(-2.5, 2.5)
EVEN = (np.arange(400) % 2 == 0)[:, None]


def allowances(outliers, regions=EVEN):
    residuals = np.r_[outliers, CORE[len(outliers) :]]
    return np.multiply(*tails.allowances(residuals, residuals, residuals, regions))


def test_ordinary_values_that_a_bent_model_makes_look_low_are_no_sign_of_symmetry():
    values, residuals = np.r_[[50] * 4, CORE[4:]], np.r_[[50] * 4, [-45] * 4, CORE[8:]]
    assert tails.allowances(values, residuals, residuals, EVEN)[1] == 0


def test_symmetric_outliers_are_allowed_their_own_size_and_the_rest_nothing():
    assert allowances([50, 40, -60, -45] * 3) == pytest.approx(np.r_[[2500, 1600, 3600, 2025] * 3, [0] * 388], rel=0.01)


@pytest.mark.parametrize(
    "outliers",
    [[50], [50] * 12, [100, 100, -10, -10] * 10, [50, -50] * 15],
    ids=["single", "one-sided", "larger on one side", "one-sided in each region"],
)
def test_skewed_ones_count_in_full(outliers):
    assert not allowances(outliers).any()
