import itertools

import numpy as np
import pytest
from scipy import special

from zonat_server.optimizers.hypervolume import MARGIN, Frame, rays, undominated


def area(costs):
    first, second = costs[np.argsort(costs[:, 0])].T
    return np.diff(first, append=1 + MARGIN) @ (1 + MARGIN - np.minimum.accumulate(second))


@pytest.mark.parametrize("goals", [2, 3, 4])
def test_the_depths_along_the_rays_give_the_volume_of_a_box(goals):
    cost = np.linspace(0.1, 0.5, goals)
    depths = Frame(np.zeros(goals), np.ones(goals)).depths(cost[None], rays(goals))
    orthant = np.pi ** (goals / 2) / special.gamma(goals / 2 + 1) / 2**goals
    assert orthant * np.mean(depths**goals) == pytest.approx(np.prod(1 + MARGIN - cost), rel=0.03)


@pytest.mark.parametrize("power", [0.5, 1, 2])
def test_the_chosen_points_are_about_the_best_of_all_subsets(power):
    along = np.random.default_rng(0).random(14)
    costs = np.c_[along, 1 - along**power]
    best = max(area(costs[list(subset)]) for subset in itertools.combinations(range(14), 4))
    assert area(costs[Frame(np.zeros(2), np.ones(2)).chosen(costs, 4)]) > 0.99 * best


def test_the_choice_does_not_depend_on_units():
    costs = np.random.default_rng(1).random((60, 3))
    chosen = [
        Frame.of(each, np.full(3, 1e-300))[0].chosen(each, 6) for each in (costs, costs * [1e-9, 1, 1e9] + [0, 5, 0])
    ]
    assert chosen[0].tolist() == chosen[1].tolist()


def test_a_point_that_gains_next_to_nothing_at_a_great_cost_does_not_stretch_the_front():
    along = np.linspace(0, 1, 11)
    frame, _ = Frame.of(np.r_[np.c_[along, 1 - along], [[-0.001, 5]]], np.zeros(2))
    assert frame.spans == pytest.approx([1, 1])


def test_a_gain_within_the_error_at_a_great_cost_does_not_hide_a_short_trade_off():
    along = np.linspace(0, 1, 11)
    costs = np.r_[np.c_[0.2 * (1 - along), along], np.c_[1 + 5 * along, -0.001 - 0.008 * along]]
    frame, _ = Frame.of(costs, np.full(2, 0.01))
    assert frame.spans == pytest.approx([0.2, 1])


def test_steps_that_each_gain_less_than_an_error_still_make_a_whole_front():
    along = np.linspace(0, 1, 101)
    frame, _ = Frame.of(np.c_[0.3 * (1 - along), along], np.array([0.01, 1e-6]))
    assert frame.spans == pytest.approx([0.3, 1], rel=0.04)


def test_of_points_whose_costs_all_but_tie_only_the_best_is_chosen():
    costs = np.array([[1, 0], [0.4, 0.5], [0.7, 0.4999], [0, 1]])
    assert sorted(Frame(np.zeros(2), np.ones(2)).chosen(costs, 4)) == [0, 1, 3]


def test_the_knee_is_where_the_front_bends():
    costs = np.array([[0, 100], [0.1, 60], [0.2, 20], [0.6, 10], [1, 0]])
    assert Frame.of(costs, np.zeros(2))[0].knee(costs) == 2
    assert undominated(np.r_[costs, [[0.2, 21], [1, 0]]]).tolist() == [0, 1, 2, 3, 4, 6]
