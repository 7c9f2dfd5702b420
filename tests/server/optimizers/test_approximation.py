import numpy as np
import pytest

from tests.server.optimizers.driver import as_results, drive
from zonat_server.estimators.stein import Queries
from zonat_server.optimizers.approximation import groups
from zonat_server.optimizers.approximation.curvature import Curvature, positive_inverse, regress
from zonat_server.optimizers.approximation.settings import NewtonSettings
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.projection import project
from zonat_server.optimizers.registry import build

HESSIAN = np.array([[3.0, 1.0, -0.5], [1.0, 2.0, 0.4], [-0.5, 0.4, 1.0]])
GRADIENT = np.array([1.0, -2.0, 0.5])
OPTIMUM = -np.linalg.solve(HESSIAN, GRADIENT)
FREE = Domain.box(np.full(3, -np.inf), np.full(3, np.inf))
WIDTHS = np.array([0.5, 1.0, 0.8])
QUERIES = [
    ("stein-newton", {"estimator": "one-point"}, 1),
    ("stein-newton", {"estimator": "forward"}, 2),
    ("stein-newton", {"estimator": "antithetic"}, 2),
    ("stein-newton", {"estimator": "central"}, 3),
    ("stein-newton", {"estimator": "regression"}, 3),
    ("spsa", {}, 2),
    ("2spsa", {}, 4),
    ("2spsa", {"shift": 0.5}, 4),
    ("2rdsa", {}, 3),
    ("2rdsa", {"perturbation": "asymmetric-bernoulli"}, 3),
    ("finite-difference-newton", {}, 13),
]


def quadratic(x, seed=0):
    return 1 + x @ GRADIENT + (x @ HESSIAN * x).sum(axis=-1) / 2


def query(design, count, rng, noise=0.0):
    offsets = design.draw(rng, count, 3)
    values = quadratic(WIDTHS * offsets) + noise * rng.normal(size=offsets.shape[:2])
    return Queries(offsets, np.tile(WIDTHS, (count, 1)), values)


def trials(optimizer, state, objective=quadratic, first_group=0):
    batch = optimizer.propose(state, np.random.default_rng(first_group), None)
    columns = batch.points, batch.seeds, batch.groups + first_group, batch.roles, batch.memos
    return list(zip(*columns, [objective(point) for point in batch.points], strict=True))


def tell(optimizer, state, rows):
    return optimizer.update(state, as_results(rows), np.random.default_rng(0))


@pytest.mark.parametrize(("method", "options", "_"), QUERIES)
def test_estimates_are_unbiased_on_a_noisy_quadratic(method, options, _):
    design, rng = build(method, options, FREE, 1000).design, np.random.default_rng(0)
    estimates = [design.estimate(query(design, 8000 if design.random else 200, rng, noise=0.3)) for _ in range(40)]
    for samples, truth in zip(zip(*estimates, strict=True), (GRADIENT, HESSIAN), strict=True):
        if samples[0] is not None:
            error = np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples))
            assert error.max() < 0.06
            assert (np.abs(np.mean(samples, axis=0) - truth) < 4 * error).all()


@pytest.mark.parametrize(("method", "options", "queries"), QUERIES)
def test_an_iteration_spends_exactly_the_stated_queries(method, options, queries):
    optimizer = build(method, {**options, "estimates": 5.0}, FREE, 1000)
    state, log = drive(optimizer, quadratic, 7 * 5 * queries)
    assert state.iteration == 7
    assert set(np.bincount([row[2] for row in log])) == {queries}
    assert not len(state.waiting.groups)


def test_regression_on_triples_has_no_sampling_error():
    design = build("stein-newton", {}, FREE, 1000).design
    queries = query(design, 300, np.random.default_rng(0))
    assert regress(Curvature(np.zeros((3, 3))), queries, 1.0).hessian == pytest.approx(HESSIAN, abs=1e-4)
    assert np.abs(design.estimate(queries)[1] - HESSIAN).max() > 0.1


def test_finite_differences_are_exact_on_a_quadratic_even_with_gaps():
    design = build("finite-difference-newton", {}, FREE, 1000).design
    queries = query(design, 2, np.random.default_rng(0))
    queries.values[1, [3, 10]] = np.nan
    gradient, hessian = design.estimate(queries)
    assert gradient == pytest.approx(GRADIENT)
    assert hessian == pytest.approx(HESSIAN)


@pytest.mark.parametrize("positive_map", ["root", "shift"])
def test_given_gains_reproduce_the_papers_recursion(positive_map):
    from scipy.linalg import sqrtm

    options = {"a": 0.5, "stability": 9, "c": 0.7, "w": 0.2, "estimates": 1, "epsilon": 9, "positive_map": positive_map}
    optimizer = build("stein-newton", options, FREE, 1000)
    state, log = drive(optimizer, quadratic, 60)
    theta, smoothed, eye = np.zeros(3), np.eye(3), np.eye(3)
    for k in range(20):
        (point, *_, plus), (*_, minus), (centre_point, *_, centre) = log[3 * k : 3 * k + 3]
        assert centre_point == pytest.approx(theta)
        a_k, c_k, w_k = 0.5 / (k + 10) ** 0.602, 0.7 / (k + 1) ** 0.101, 0.2 / (k + 1)
        u = (point - theta) / c_k
        smoothed += w_k * ((plus + minus - 2 * centre) / (2 * c_k**2) * (np.outer(u, u) - eye) - smoothed)
        shift = 9 + max(0, -np.linalg.eigvalsh(smoothed)[0])
        positive = sqrtm(smoothed @ smoothed + 9 * eye) if positive_map == "root" else smoothed + shift * eye
        theta = theta - a_k * np.linalg.solve(positive, (plus - minus) / (2 * c_k) * u)
    assert optimizer.recommend(state).point == pytest.approx(theta)
    assert optimizer.describe(state).hessian == pytest.approx(smoothed)


@pytest.mark.parametrize(("positive_map", "expected"), [("root", [5, 4]), ("shift", [16, 19])])
def test_maps_make_an_indefinite_hessian_positive(positive_map, expected):
    settings = NewtonSettings(positive_map=positive_map, epsilon=16)
    assert positive_inverse(Curvature(np.diag([-3.0, 0.0])), settings) == pytest.approx(np.diag(1 / np.array(expected)))


def test_order_of_arrival_does_not_matter_and_a_broken_triple_is_left_out():
    optimizer = build("stein-newton", {}, FREE, 1000)
    start = optimizer.start()
    rows = trials(optimizer, start)
    broken = [*rows[:-1], (*rows[-1][:-1], np.nan)]
    expected = tell(optimizer, start, rows[:-3])
    early = tell(optimizer, start, broken[::3])
    assert np.array_equal(early.point, start.point)
    late = tell(optimizer, early, broken[1::3] + broken[2::3][::-1])
    assert np.array_equal(late.point, expected.point)
    assert expected.point.any()
    assert not len(late.waiting.groups)


def test_triples_that_never_complete_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(groups, "MOST_WAITING", 20)
    optimizer = build("stein-newton", {}, FREE, 1000)
    state = optimizer.start()
    for batch in range(50):
        state = tell(optimizer, state, trials(optimizer, state, first_group=4 * batch)[1:])
    assert (state.iteration, len(state.waiting.groups)) == (50, 20)


def test_blocking_takes_back_a_step_that_made_things_worse():
    def loss(**options):
        optimizer = build("spsa", {"a": 3, "stability": 0, "a_decay": 0.3, **options}, FREE, 600)
        return quadratic(drive(optimizer, quadratic, 600)[0].anchor)

    assert loss() > 10
    assert loss(blocking=0.5) < 1


def test_a_step_longer_than_the_limit_is_blocked():
    for limit, moves in (0.01, False), (100, True):
        optimizer = build("spsa", {"a": 1, "max_step": limit}, FREE, 12)
        assert drive(optimizer, quadratic, 12)[0].point.any() == moves


def test_averaging_removes_the_jitter_of_a_constant_gain():
    def error(averaging):
        rng = np.random.default_rng(0)
        optimizer = build("spsa", {"a": 0.3, "a_decay": 0, "averaging": averaging}, FREE, 6000)
        state, _ = drive(optimizer, lambda x, seed: quadratic(x) + rng.normal(), 6000)
        return np.linalg.norm(optimizer.recommend(state).point - OPTIMUM)

    assert error(True) < error(False) / 2


@pytest.mark.parametrize("options", [{"a": 1e100, "epsilon": 1e-300}, {"a": 1e6, "c": 1e-12, "positive_map": "shift"}])
def test_gains_that_diverge_leave_the_study_running(options):
    optimizer = build("stein-newton", options, FREE, 300)
    state, log = drive(optimizer, quadratic, 300)
    assert np.isfinite([row[0] for row in log]).all()
    assert np.isfinite(optimizer.describe(state).hessian).all()


def test_calibrated_gains_converge_without_noise_and_report_the_hessian():
    optimizer = build("stein-newton", {"estimator": "regression"}, FREE, 900)
    summary = optimizer.describe(drive(optimizer, quadratic, 900)[0])
    assert summary.mean == pytest.approx(OPTIMUM, abs=1e-4)
    assert summary.gradient == pytest.approx(0, abs=1e-3)
    assert summary.hessian == pytest.approx(HESSIAN, abs=1e-3)


def test_a_projected_newton_step_lands_on_the_constrained_optimum():
    domain = Domain.box(np.full(3, -np.inf), np.array([np.inf, 0.5, np.inf]))
    point = project(OPTIMUM, np.linalg.inv(HESSIAN), domain)
    assert point[1] == 0.5
    assert (GRADIENT + HESSIAN @ point)[[0, 2]] == pytest.approx(0, abs=1e-9)


def test_projection_lets_go_of_a_bound_that_pulls():
    # The step leaves the corner through both bounds, yet the least lies along one of them.
    hessian, optimum = np.array([[1, 0.9], [0.9, 1]]), np.array([2.0, -0.5])
    domain = Domain.box(np.array([-np.inf, 0]), np.array([0, np.inf]))
    assert project(optimum, np.linalg.inv(hessian), domain) == pytest.approx([0, -0.5 + 0.9 * 2])
