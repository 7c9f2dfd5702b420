"""The spare answer that rests on runs alone."""

from types import SimpleNamespace

import numpy as np
import pytest

from zonat_server.optimizers.base import Excesses
from zonat_server.optimizers.default import witnesses
from zonat_server.optimizers.default.observations import Observations

LINE = np.linspace(0, 1, 101)
AT_A_LOSS = SimpleNamespace(margins=lambda points: (np.ones((1, 1)), np.ones((1, 1))))  # no point seems feasible


def found(*excesses):
    """The goal falls along the line."""
    runs = Observations.of(np.c_[LINE], -LINE, np.arange(101), 0, np.c_[excesses])
    return runs, witnesses.witnesses_of_a_spare(runs, AT_A_LOSS, np.ones(1))


def test_it_stands_just_short_of_the_edge_and_no_lucky_run_beyond_it_counts():
    excesses = np.where((LINE > 0.505) & ~np.isin(np.arange(101), [80, 81, 95]), 1.0, -1.0)
    assert 0.46 < found(excesses)[1].points[0, 0] < 0.5


@pytest.mark.parametrize("excesses", [LINE - 2, LINE + 1, (-1.0) ** np.arange(101)], ids=["slack", "broken", "noise"])
def test_there_is_none_without_an_edge(excesses):
    assert not len(found(excesses)[1])


def test_it_keeps_the_model_only_for_limits_that_no_run_has_broken():
    runs, near = found(LINE - 0.5, LINE - 2)
    means, errors, noises = witnesses.testimony(near, runs, Excesses(*np.array([[9, -1.5], [0.1, 0.1], [0.2, 0.2]])))
    assert means == pytest.approx([near.points.mean() - 0.5, -1.5])
    assert (errors.tolist(), noises.tolist()) == ([np.inf, 0.1], [0.2, 0.2])
