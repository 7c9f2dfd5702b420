import numpy as np
import pytest
from scipy import stats

from zonat_server.dashboard import wording
from zonat_server.dashboard.history import Kind, Results
from zonat_server.dashboard.trend import trend


def results(values, kinds=Kind.SEARCH, group_size=1):
    ids = np.arange(len(values), dtype=float)
    return Results(ids, np.resize(kinds, len(ids)), ids // group_size, np.array(values), ids, ids)


def test_the_trend_is_welchs_interval_on_the_means_of_groups():
    values = np.random.default_rng(0).normal(0, np.linspace(3, 1, 160))
    means = values.reshape(-1, 2).mean(axis=1)
    expected = stats.ttest_ind(means[40:60], means[60:], equal_var=False).confidence_interval()
    assert trend(results(values, group_size=2), maximize=False).interval == pytest.approx(expected)
    assert trend(results(-values, group_size=2), maximize=True).interval == pytest.approx(expected)


def test_a_search_that_widens_is_judged_at_its_centre():
    time = np.linspace(0, 1, 90)
    values = np.column_stack([-time, 10 * time, 10 * time]).ravel()
    found = trend(results(values, [Kind.CENTRE, Kind.SEARCH, Kind.SEARCH], 3), maximize=False)
    assert found.at_centre
    assert found.gain == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("value", "interval", "written"),
    [
        (18.5234, (18.31, 18.73), "18.52"),
        (-0.001, (-0.4, 0.4), "0.00"),
        (123456.7, (120e3, 127e3), "123,457"),
        (1.23456e-9, (1.2e-9, 1.27e-9), "1.235e-09"),
        (1e9 + 0.26, (1e9, 1e9 + 0.5), "1.00000000026e+09"),
        (2.0, (2.0, 2.0), "2"),
        (1e308, (-1.7e308, 1.7e308), "1e+308"),
    ],
)
def test_digits_follow_the_interval(value, interval, written):
    assert wording.number(value, interval) == written
