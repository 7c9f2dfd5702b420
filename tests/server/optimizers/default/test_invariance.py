"""Units do not matter to the default method, no values break it, and its state stays bounded."""

import numpy as np
import pytest

from tests.server.optimizers.default.problems import ellipsoid, exact, noisy, tune
from tests.server.optimizers.driver import as_results
from zonat_client import Float
from zonat_server import minimize, open_local
from zonat_server.optimizers.base import OUTSIDE
from zonat_server.optimizers.checkpoint import dump_state
from zonat_server.optimizers.default import build
from zonat_server.optimizers.domain import Domain

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LOSS = ellipsoid(3, 30)


@pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (1e300, 0), (3, -7), (1, 1e9)])
def test_shifting_and_scaling_the_objective(scale, offset):
    plain, other = noisy(LOSS, 0.5), noisy(LOSS, 0.5)
    moved = tune(lambda x, seed: scale * other(x, seed) + offset, np.zeros(3), 100)
    assert moved.x == pytest.approx(tune(plain, np.zeros(3), 100).x, abs=1e-3)


def test_shifting_and_scaling_the_parameters():
    def answer(scale, offset):
        objective, bounds = noisy(LOSS, 0.5), np.c_[offset - 3 * scale, offset + 3 * scale]
        result = minimize(lambda x: objective((x - offset) / scale, 0), offset, bounds=bounds, budget=100, seed=1)
        return (result.x - offset) / scale

    plain = answer(np.ones(3), np.zeros(3))
    assert answer(np.array([1e-9, 1, 1e9]), np.array([0, -1e3, 1e10])) == pytest.approx(plain, abs=1e-3)


def test_ranges_of_any_size_and_kind_go_as_the_unit_cube_does():
    def answer(name, parameters, to_cube):
        objective = noisy(ellipsoid(3, 30, optimum=0.3), 0.05)
        with open_local() as client:
            study = client.create_study(name, parameters, budget=100, seed=1)
            while trials := study.ask(1):
                study.tell(trials[0], objective(to_cube(**trials[0].params), 0))
            return to_cube(**study.best().params)

    cube = answer("cube", dict.fromkeys("abc", Float(0, 1)), lambda a, b, c: np.array([a, b, c]))
    mixed = {"a": Float(1e-9, 1e-6, log=True), "b": Float(0, 1), "c": Float(1e3, 1e9)}
    wild = answer("wild", mixed, lambda a, b, c: np.array([np.log10(a) / 3 + 3, b, (c - 1e3) / (1e9 - 1e3)]))
    assert cube == pytest.approx([0.3] * 3, abs=0.1)
    assert wild == pytest.approx(cube, abs=1e-3)


def test_pure_noise_is_not_taken_for_a_gain():
    run = tune(noisy(lambda x: 0, 1), np.zeros(20), 2000, low=-2, high=2)
    assert run.values.min() < -3
    assert run.optimizer.recommend(run.state).value == pytest.approx(0, abs=0.6)


@pytest.mark.parametrize("budget", [1, 2, 5, 12])
def test_a_tiny_budget_ends_no_worse_than_the_start(budget):
    loss = ellipsoid(2, 5)
    assert loss(tune(exact(loss), np.zeros(2), budget).x) <= loss(np.zeros(2))


def test_a_constant_objective_leaves_the_start_as_the_answer():
    assert np.array_equal(tune(exact(lambda x: 7), [0, 0], 300).x, [0, 0])


HOSTILE = {
    "endless slope": lambda x, rng: -x.sum(),
    "endless cliff": lambda x, rng: -np.exp(min(x @ x, 709)),
    "any magnitude": lambda x, rng: rng.normal() * 10 ** rng.uniform(-320, 307),
    "the largest floats": lambda x, rng: rng.choice([-1.79e308, 1.79e308, x[0]]),
    "denormal": lambda x, rng: 1e-320 * (x @ x),
    "staircase": lambda x, rng: np.floor(x - 0.5) @ np.floor(x - 0.5),
    "nearly all fail": lambda x, rng: x @ x if rng.random() < 0.1 else np.nan,
    "only the start runs": lambda x, rng: np.nan if x.any() else rng.normal(),
    "one parameter matters": lambda x, rng: abs(x[0]),
}


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize(("size", "bound", "workers"), [(1, np.inf, 1), (3, 2, 16), (41, np.inf, 1)])
def test_no_objective_breaks_it(name, size, bound, workers):
    rng = np.random.default_rng(0)
    run = tune(lambda x, _: HOSTILE[name](x, rng), np.zeros(size), 240, -bound, bound, workers=workers)
    summary = run.optimizer.describe(run.state)
    assert np.abs([*run.points, run.x]).max() <= min(bound, 1e12)
    assert (summary.spread > 0).all()
    assert summary.hessian is None or np.isfinite(summary.hessian).all()


@pytest.mark.parametrize("size", [1, 41])
def test_a_checkpoint_changes_nothing(size):
    def objective(x, seed):
        return np.nan if x[0] > 1.2 else 1 + ((x - 1) ** 2).sum()

    first, second = (tune(objective, np.zeros(size), 250, workers=3, reload=reload) for reload in (False, True))
    assert dump_state(first.state) == dump_state(second.state)


def test_a_long_run_keeps_a_bounded_archive_and_goes_on_gaining():
    loss = ellipsoid(5, 10)
    short, long = (tune(noisy(loss, 1), np.zeros(5), budget, low=-2, high=3) for budget in (2200, 20_000))
    assert len(dump_state(long.state)) < 1.05 * len(dump_state(short.state))
    assert loss(long.x) < 1e-4  # a fit to the archive alone is at about 2e-4


def test_imported_results_alone_lead_to_the_optimum():
    loss, rng = ellipsoid(4, 10, optimum=3), np.random.default_rng(0)
    rows = [(x, 0, OUTSIDE, "", np.empty(0), loss(x) + rng.normal()) for x in rng.uniform(-4, 4, (200, 4))]
    optimizer = build({}, Domain.box(np.full(4, -4.0), np.full(4, 4.0)), 500)
    state = optimizer.update(optimizer.start(), as_results(rows), rng)
    assert loss(optimizer.recommend(state).point) < 0.01 * loss(np.zeros(4))


@pytest.mark.parametrize("far", [1e200, np.inf])
@pytest.mark.parametrize("others", [0, 30])
def test_an_imported_point_beyond_reach_is_left_out(far, others):
    """A finite value of a parameter is infinite once it is divided by a small step."""
    points = [np.full(3, far), *np.random.default_rng(0).normal(size=(others, 3))]
    rows = [(x, 0, OUTSIDE, "", np.empty(0), LOSS(np.clip(x, -9, 9))) for x in points]
    optimizer = build({}, Domain.box(np.full(3, -np.inf), np.full(3, np.inf)), 500)
    state = optimizer.update(optimizer.start(), as_results(rows), np.random.default_rng(0))
    assert len(state.runs) == others
    assert optimizer.recommend(state).point == pytest.approx([1 if others else 0] * 3, abs=0.1)
