"""The rules of a race between descents."""

import numpy as np

from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.default.proposals import race
from zonat_server.optimizers.default.proposals.gaussian import Position
from zonat_server.optimizers.default.proposals.race import Descent


def descent(place, value, error=0.1, **more):
    mean = np.array([place], float)
    return Descent(Position(mean[None], Gaussian(mean, np.eye(1)), np.empty((0, 1))), None, value, error, **more)


def test_the_race_drops_a_descent_that_has_joined_a_better_one():
    assert race.ranked((descent(0.1, 2, legs=1), descent(0, 1, legs=1), descent(5, 3, legs=1))) == [1, 2]


def test_a_rival_runs_only_while_it_may_prove_the_best():
    best = descent(0, 1, legs=2)
    assert race.contender((best, descent(5, 9))) == 1
    assert race.contender((best, descent(5, 1.3, rise=2, legs=1))) == 1
    assert race.contender((best, descent(5, 9, rise=2, legs=1))) is None
