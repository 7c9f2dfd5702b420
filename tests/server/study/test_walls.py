"""Which wild values near the recommendation count as its noise."""

import numpy as np

from tests.server.optimizers.discrete.spaces import domain_of, real
from zonat_server.study.noise import on_a_wall

DOMAIN, CENTRE = domain_of(real(-9, 9), real(-9, 9)), np.zeros(2)
RNG = np.random.default_rng(0)
POINTS, NOISE = RNG.normal(size=(200, 2)), RNG.normal(size=200)


def test_runs_past_an_edge_are_left_out_and_a_rare_event_is_not():
    past, event = POINTS[:, 0] > 1.2, np.argmin(POINTS[:, 0] ** 2)
    values = NOISE + 3000 * past
    values[event] = 3000
    assert np.array_equal(on_a_wall(DOMAIN, POINTS, values, CENTRE), past)


def test_events_at_the_recommendation_itself_always_count():
    assert not on_a_wall(DOMAIN, 0 * POINTS, NOISE + 3000 * (np.arange(200) < 10), CENTRE).any()
