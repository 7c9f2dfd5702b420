"""The default method on each kind of landscape that its design is meant for."""

import numpy as np
import pytest

from tests.server.optimizers.default.problems import ellipsoid, exact, noisy, rosenbrock, tune

pytestmark = [pytest.mark.quality, pytest.mark.filterwarnings("error::RuntimeWarning")]


def test_a_needle_under_noise():
    loss = ellipsoid(5, 1e6)
    assert loss(tune(noisy(loss, 1), np.zeros(5), 500).x) < 0.05


def test_a_curved_valley_to_full_precision():
    assert rosenbrock(tune(exact(rosenbrock), np.zeros(4), 800).x) < 1e-12


def test_a_sharp_ridge():
    def loss(x):
        return (x[0] - 2) ** 2 + 100 * np.linalg.norm(x[1:] - x[0])

    assert loss(tune(exact(loss), [0, 1, -1, 0], 700).x) < 1e-3


def test_walls_on_one_side_of_the_optimum():
    def loss(x):
        return ((np.where(x > 1, 100, 1) * (x - 1)) ** 2).sum()

    assert loss(tune(exact(loss), np.full(4, -2), 800).x) < 1e-3


def test_ripples_are_first_averaged_and_then_resolved():
    def loss(x):
        return ((x - 2) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 2))).sum()

    assert np.median([loss(tune(noisy(loss, 0.1), np.zeros(4), 900, step=3, seed=k).x) for k in range(3)]) < 4


def test_a_budget_that_outlasts_convergence_finds_a_deeper_basin():
    def loss(x):
        return min(((x - 0.3) ** 2).sum(), 0.2 * ((x - 5) ** 2).sum() - 3)

    run = tune(exact(loss), [0.0], 1200, step=0.2)
    assert loss(run.points[100]) > -1e-9
    assert run.x == pytest.approx([5], abs=1e-5)


def test_a_restart_keeps_the_answer():
    run = tune(exact(lambda x: 1 + (x[0] - 2) ** 2), [0.0], 300)
    assert any(descent.exhausted for descent in run.state.position.descents)
    assert run.x == pytest.approx([2], abs=1e-6)


@pytest.mark.parametrize("step", [1e-5, 1e4])
def test_a_step_far_off_the_mark(step):
    loss = ellipsoid(3, 10)
    assert loss(tune(exact(loss), np.zeros(3), 500, step=step).x) < 1e-8


def test_a_plateau_around_the_start():
    assert tune(exact(lambda x: min(1, ((x - 3) ** 2).sum() / 4)), [0, 0], 400).x == pytest.approx([3, 3], abs=0.01)


@pytest.mark.parametrize("deviation", [0, 0.1])
def test_an_optimum_on_the_bounds_of_a_tilted_bowl(deviation):
    hessian, optimum = np.eye(4) + 2, np.array([1.0, 0.3, -1.0, -0.4])
    push = np.array([-2.0, 0, 1.0, 0])  # the slope there, outwards through both bounds that hold

    def loss(x):
        return push @ (x - optimum) + (x - optimum) @ hessian @ (x - optimum) / 2

    run = tune(noisy(loss, deviation), np.zeros(4), 500, low=-1, high=1, step=0.5)
    assert np.abs(run.points).max() <= 1
    assert run.x == pytest.approx(optimum, abs=deviation + 1e-6)


def test_a_start_in_a_corner_of_half_open_axes():
    loss = ellipsoid(3, 30, optimum=np.array([0.2, 5, 40]))
    assert loss(tune(noisy(loss, 0.1), np.zeros(3), 400, low=0).x) < 0.01


def test_many_parameters_of_unlike_scales_with_one_stiff_direction():
    weights = np.geomspace(1, 1000, 50)

    def loss(x):
        return weights @ (x - 1) ** 2 + 20 * (x - 1).sum() ** 2

    assert loss(tune(noisy(loss, 1), np.zeros(50), 3000).x) < 1e-4 * loss(np.zeros(50))


def test_fewer_evaluations_than_parameters_still_gain():
    loss = ellipsoid(150, 1)
    assert loss(tune(exact(loss), np.zeros(150), 120).x) < 0.9 * loss(np.zeros(150))


def test_thirty_runs():
    loss = ellipsoid(2, 5)
    assert loss(tune(exact(loss), np.zeros(2), 30).x) <= 0.02 * loss(np.zeros(2))


def test_late_results_from_64_workers():
    loss = ellipsoid(5, 1000)
    assert loss(tune(noisy(loss, 1), np.zeros(5), 1000, workers=64).x) < 0.02


def test_the_gradient_and_hessian_are_in_the_objectives_units():
    hessian, slope = np.array([[4.0, 1], [1, 2]]), np.array([-3.0, 0])
    objective = noisy(lambda x: slope @ x + x @ hessian @ x / 2, 0.01)
    runs = [tune(objective, [0, 0], 100, low=-3, high=3, seed=seed) for seed in range(3)]
    summaries = [run.optimizer.describe(run.state) for run in runs]
    assert np.median([each.hessian for each in summaries], 0) == pytest.approx(hessian, abs=0.1)
    assert np.median([each.gradient - hessian @ each.mean for each in summaries], 0) == pytest.approx(slope, abs=0.1)
