"""What a study relies on, checked for every method on real parameters."""

import functools

import numpy as np
import pytest

from tests.server.optimizers.driver import as_results, drive
from zonat_server.optimizers import registry
from zonat_server.optimizers.approximation.stein_newton import ESTIMATORS as STEIN_ESTIMATORS
from zonat_server.optimizers.base import LARGEST_SEED, OUTSIDE, Progress
from zonat_server.optimizers.checkpoint import dump_state, load_state
from zonat_server.optimizers.domain import Domain

CASES = {
    **{name: (name, {}) for name in registry.METHODS if name not in ("natural-gradient", "stein-newton")},
    **{name: ("stein-newton", {"estimator": name}) for name in STEIN_ESTIMATORS},
    **{name: ("natural-gradient", {"estimator": name}) for name in registry.NATURAL_GRADIENT_ESTIMATORS[1:]},
    "diagonal": ("natural-gradient", {"estimator": "ridge", "family": "diagonal"}),
    "sngd": ("natural-gradient", {"estimator": "least-squares", "update": "plain"}),
    "nes": ("natural-gradient", {"estimator": "orthogonal", "update": "plain", "utility": "rank"}),
}
pytestmark = [pytest.mark.parametrize("case", CASES), pytest.mark.filterwarnings("error::RuntimeWarning")]

SIZE = 4
OPTIMUM = np.array([1.5, -1.0, 1.0, 2.0])
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0]
BOX = Domain.box(np.full(SIZE, -4.0), np.full(SIZE, 4.0))


def ellipsoid(point):
    """1 at the start, 0 at the optimum; condition number 30."""
    weights = np.geomspace(1, 30, SIZE)
    return weights @ (ROTATION @ (point - OPTIMUM)) ** 2 / (weights @ (ROTATION @ OPTIMUM) ** 2)


def noisy(failing=0.0):
    rng = np.random.default_rng(1)
    return lambda point, seed: np.nan if rng.random() < failing else ellipsoid(point) + 0.01 * rng.normal()


def build(case, budget, domain=BOX):
    return registry.build(*CASES[case], domain, budget)


def points_of(log):
    return np.array([row[0] for row in log])


def propose(optimizer, state, seed=0):
    progress = Progress(0, 0, lambda: np.empty((0, SIZE)))
    return optimizer.propose(state, np.random.default_rng(seed), progress)


def evaluate(batch, objective, first_group=0):
    values = [objective(point, seed) for point, seed in zip(batch.points, batch.seeds, strict=True)]
    columns = batch.points, batch.seeds, batch.groups + first_group, batch.roles, batch.memos, values
    return list(zip(*columns, strict=True))


@functools.cache
def midway(case):
    optimizer = build(case, 800)
    return optimizer, drive(optimizer, noisy(), 130)[0]


def assert_usable(optimizer, state, domain=BOX):
    summary = optimizer.describe(state)
    for points in optimizer.recommend(state).point, summary.mean, propose(optimizer, state).points:
        assert np.isfinite(points).all()
        assert ((domain.lower <= points) & (points <= domain.upper)).all()
    assert all(
        np.isfinite(part).all() for part in (summary.spread, summary.gradient, summary.hessian) if part is not None
    )


def test_improves_a_noisy_rotated_ellipsoid(case):
    optimizer = build(case, 800)
    state, _ = drive(optimizer, noisy(), 800)
    assert ellipsoid(optimizer.recommend(state).point) < 0.05


def test_takes_late_shuffled_and_failed_results(case):
    optimizer = build(case, 1000)
    state, _ = drive(optimizer, noisy(failing=0.1), 1000, workers=32)
    assert ellipsoid(optimizer.recommend(state).point) < 0.1


def test_stays_inside_the_bounds_and_finds_an_optimum_on_them(case):
    domain = Domain.box(np.array([-np.inf, -0.5, 0.0, -0.01]), np.array([1.0, np.inf, 3.0, 0.01]))
    optimizer = build(case, 500, domain)
    state, log = drive(optimizer, lambda point, seed: ((point - OPTIMUM) ** 2).sum(), 500)
    assert ((domain.lower <= points_of(log)) & (points_of(log) <= domain.upper)).all()
    assert_usable(optimizer, state, domain)
    assert optimizer.recommend(state).point[:3] == pytest.approx([1.0, -0.5, 1.0], abs=0.45)


def test_resumes_exactly(case):
    optimizer = build(case, 150)
    runs = [drive(optimizer, noisy(failing=0.1), 150, workers=5, reload=reload) for reload in (False, True)]
    (first, first_log), (second, second_log) = runs
    assert np.array_equal(points_of(first_log), points_of(second_log))
    assert np.array_equal(optimizer.recommend(first).point, optimizer.recommend(second).point)


def test_update_and_propose_leave_their_inputs_alone(case):
    optimizer, state = midway(case)
    before = dump_state(state)
    results = as_results(evaluate(propose(optimizer, state), noisy(failing=0.1), first_group=1000))
    for array in results.points, results.values, *results.memos:
        array.flags.writeable = False
    optimizer.update(state, results, np.random.default_rng(0))
    assert dump_state(state) == before


def test_a_group_shares_a_seed(case):
    batch = propose(*midway(case))
    assert len(batch.points) == len(batch.seeds) == len(batch.groups) == len(batch.roles) == len(batch.memos) > 0
    assert ((batch.seeds >= 1) & (batch.seeds <= LARGEST_SEED)).all()
    assert len(set(zip(batch.groups, batch.seeds, strict=True))) == batch.groups.max() + 1


def test_units_of_the_objective_do_not_matter(case):
    optimizer, answers = build(case, 80), []
    for scale, offset in (1, 0), (1e-9, 0), (1e9, -3e10):
        objective = noisy()
        state, _ = drive(optimizer, lambda *trial, f=objective, a=scale, b=offset: a * f(*trial) + b, 80)
        answers.append(optimizer.recommend(state).point)
    assert np.ptp(answers, axis=0).max() < 1e-3


def test_goes_on_under_a_raised_budget(case):
    state, _ = drive(build(case, 100), noisy(), 100)
    optimizer, state = build(case, 5000), load_state(dump_state(state))
    reached, objective, rng = ellipsoid(optimizer.recommend(state).point), noisy(), np.random.default_rng(0)
    for batch in range(3):
        rows = evaluate(propose(optimizer, state, batch), objective, first_group=1000 * (batch + 1))
        state = optimizer.update(state, as_results(rows), rng)
    assert ellipsoid(optimizer.recommend(state).point) < min(reached + 0.1, 0.9)


@pytest.mark.parametrize("count", [1, 1500])
def test_takes_results_from_outside(case, count):
    optimizer, rng = build(case, 800), np.random.default_rng(0)
    objective = noisy(failing=0.05)
    rows = [(point, 0, OUTSIDE, "", np.empty(0), objective(point, 0)) for point in rng.uniform(-4, 4, (count, SIZE))]
    for state in optimizer.start(), midway(case)[1]:
        mixed = rows + evaluate(propose(optimizer, state), objective, first_group=1000)
        for results in rows, mixed:
            assert_usable(optimizer, optimizer.update(state, as_results(results), rng))


@pytest.mark.parametrize(
    "choices",
    [[np.nan], [7.0], [0.0, 0.0, 0.0, 1.0], [1.7e308, -1.7e308, 0.0, np.nan], [5e-324, 0.0], [1e-120, 0.0, 1e120]],
    ids=["failures", "constant", "rare", "huge", "tiny", "mixed"],
)
def test_survives_any_values(case, choices):
    unbounded = Domain.box(np.full(SIZE, -np.inf), np.full(SIZE, np.inf))
    optimizer, rng = build(case, 90, unbounded), np.random.default_rng(0)
    state, log = drive(optimizer, lambda point, seed: rng.choice(choices), 90, workers=3)
    assert np.isfinite(points_of(log)).all()
    assert_usable(optimizer, state, unbounded)


def test_improves_beside_a_region_where_runs_fail(case):
    domain, rng = Domain.box(np.array([-2.72]), np.array([1.28])), np.random.default_rng(0)
    # The vanilla gradient hardly narrows, so it needs an optimum at which failures do not cut its sample off.
    optimizer, optimum = build(case, 200, domain), 1.3 if case == "vanilla" else 0.32

    def objective(point, seed):
        return np.nan if point[0] > 0.08 else (point[0] + optimum) ** 2 + 0.002 * rng.normal()

    answers = [optimizer.recommend(drive(optimizer, objective, 200, seed)[0]).point[0] for seed in range(3)]
    assert np.median(answers) == pytest.approx(-optimum, abs=0.25)
