"""`Domain.snap` and `Domain.rules`, for rules as users write them."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from tests.server.study.rule_cases import CASES, FORGIVEN, keeps, named, params_at, space_of
from zonat_client import Bool, Choice, Float, Int, InvalidInputError
from zonat_client.conditions import typed_params
from zonat_server.optimizers.random_search import scatter


def around(domain, count, seed=0):
    rng = np.random.default_rng(seed)
    return domain.start + rng.standard_normal((count, domain.size)) * rng.choice([0.3, 1.5], (count, 1))


def listing(domain):
    """Every point of a small space of integers and switches, allowed or not."""
    ranges = [np.linspace(*ends) for ends in zip(domain.lower, domain.upper, domain.levels.astype(int), strict=True)]
    return domain.rounded(np.array(list(itertools.product(*ranges))))


@pytest.mark.parametrize("case", CASES)
def test_snapped_points_keep_the_rules_and_then_stay(case):
    parameters, rules = CASES[case]
    domain = (space := space_of(parameters, rules)).domain
    points = around(domain, 60)
    points[:4] = np.array([1e30, -np.inf, 0, 1e-300])[:, None]
    snapped = domain.snap(points)
    for params in params_at(space, np.r_[snapped, domain.start[None]]):
        assert typed_params(parameters, params) == params
        assert keeps(params, rules, case in FORGIVEN), params
        assert not space.broken_rule(params)
    assert domain.allows(snapped).all()
    assert (domain.rules.excesses(snapped) <= 0).all()
    assert domain.snap(snapped).tobytes() == snapped.tobytes()
    assert domain.allows(alone := domain.snap(points[5]))
    assert alone.shape == (domain.size,)
    assert domain.snap(points[:0]).shape == (0, domain.size)


@pytest.mark.parametrize("case", ["ordered", "strictly ordered", "coins", "whole disc", "tenths"])
def test_whole_points_move_hardly_more_than_to_the_nearest(case):
    parameters, rules = CASES[case]
    domain = (space := space_of(parameters, rules)).domain
    every = listing(domain)
    allowed = np.array([keeps(params, rules, case in FORGIVEN) for params in params_at(space, every)])
    assert (domain.allows(every) == allowed).all()
    points = around(domain, 100)
    least = np.linalg.norm(points[:, None] - every[allowed], axis=2).min(1)
    moved = np.linalg.norm(domain.snap(points) - points, axis=1)
    assert moved.mean() < 1.03 * least.mean()


@pytest.mark.parametrize("seed", range(16))
def test_random_whole_rules_are_refused_or_kept_as_brute_force_says(seed):
    rng = np.random.default_rng(seed)
    values = {"a": range(-3, 5), "b": range(0, 25, 4), "on": (False, True), "k": (5, -1, 2)}
    parameters = {"a": Int(-3, 4), "b": Int(0, 25, every=4), "on": Bool(), "k": Choice(values["k"])}
    rules = [
        " + ".join(f"{rng.choice([-7, -3, -1, 2, 5])} * {name}" for name in values)
        + f" {rng.choice(['<=', '<', '>=', '=='])} {rng.integers(-20, 20)}"
        for _ in range(rng.integers(1, 4))
    ]
    every = (dict(zip(values, each, strict=True)) for each in itertools.product(*values.values()))
    if not (allowed := [params for params in every if keeps(params, rules)]):
        with pytest.raises(InvalidInputError, match="no values that the parameters can take"):
            space_of(parameters, rules)
        return
    space = space_of(parameters, rules)
    assert all(params in allowed for params in params_at(space, space.domain.snap(around(space.domain, 30))))
    points = space.to_points(space.from_params(allowed))
    assert (space.domain.snap(points) == points).all()


@pytest.mark.parametrize("seed", range(10))
def test_real_points_move_to_the_nearest_of_a_polytope(seed):
    rng = np.random.default_rng(seed)
    weights, inside = rng.integers(1, 9, (6, 4)) * rng.choice([-1, 1], (6, 4)), rng.uniform(-2, 2, 4)
    bounds = weights @ inside + np.r_[0, rng.uniform(0, 5, 5)]
    terms = [" + ".join(f"{weight} * v[{at}]" for at, weight in enumerate(row)) for row in weights]
    rules = [f"{term} {'<=' if at else '=='} {bounds[at]}" for at, term in enumerate(terms)]
    space = space_of(named("v", Float(-2, 2, size=4)), rules)
    targets = rng.normal(0, 3, (5, 4))
    polytope = LinearConstraint(weights[0], bounds[0], bounds[0]), LinearConstraint(weights[1:], ub=bounds[1:])
    for target, row in zip(targets, space.to_rows(space.domain.snap(space.to_points(targets))), strict=True):
        best = minimize(lambda x, t: (x - t) @ (x - t), inside, (target,), bounds=[(-2, 2)] * 4, constraints=polytope)
        assert row == pytest.approx(best.x, abs=2e-3)


def test_a_point_moves_little_across_a_curved_rule():
    domain = (space := space_of(*CASES["disc"])).domain
    outside = np.random.default_rng(0).uniform(1, 5, (50, 2))
    rows = space.to_rows(domain.snap(space.to_points(outside)))
    assert rows == pytest.approx(outside / np.linalg.norm(outside, axis=1, keepdims=True), abs=0.01)
    space = space_of(named("xy", Float(-9, 9, start=3)), ["x**2 + y**2 >= 1"])  # a tangent overshoots by far
    assert space.to_rows(space.domain.snap(space.to_points(np.array([[0.06, 0.08]]))))[0] == pytest.approx(
        [0.6, 0.8], 0.05
    )


def test_a_point_that_no_local_move_mends_goes_to_an_allowed_one_nearby():
    space = space_of(*CASES["far apart"])
    allowed = [{"a": a, "b": (100000 - 211 * a) // 223} for a in range(474) if (100000 - 211 * a) % 223 == 0]
    for params in allowed:
        beside = space.to_points(space.from_params([{"a": params["a"] + 30, "b": params["b"] + 1}]))
        assert params_at(space, space.domain.snap(beside)) == [params]
    assert len(allowed) > 1


def test_mending_switches_favours_none_and_leaves_no_room_unused():
    points = np.random.default_rng(0).choice([-1.0, 1.0], (600, 30))
    counts = (space_of(*CASES["three of thirty"]).domain.snap(points) > 0).sum(0)
    assert 30 < counts.min() <= counts.max() < 90
    domain = space_of(*CASES["knapsack"]).domain
    for point, snapped in zip(points[:40], domain.snap(points[:40]), strict=True):
        assert (snapped <= point).all()
        assert not domain.allows(snapped + 2 * np.eye(30)[snapped < point]).any()


@pytest.mark.parametrize("case", ["shares", "knapsack", "undefined", "logs", "mixed", "choices"])
def test_gradients_are_those_of_the_excesses(case):
    domain = space_of(*CASES[case]).domain
    points = scatter(domain, 5, np.random.default_rng(0))
    nudges = 1e-6 * np.eye(domain.size)
    slopes = [(domain.rules.excesses(points + h) - domain.rules.excesses(points - h)) / 2e-6 for h in nudges]
    assert domain.rules.gradients(points) == pytest.approx(np.stack(slopes, axis=2), rel=1e-4, abs=1e-4)
    assert domain.rules.involved.sum() == domain.size - (case == "choices")


def test_a_thousand_shares_need_little_memory():
    domain = (space := space_of(named("v", Float(0, 1, size=1000)), ["sum(v) == 1"])).domain
    points = around(domain, 200)
    tracemalloc.start()
    snapped = domain.snap(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert space.to_rows(snapped).sum(1) == pytest.approx(1, rel=2e-12)
    assert peak < 50 * points.nbytes


def test_scattered_points_fill_a_region_that_draws_seldom_hit():
    """Uniform on a simplex of n corners, a share is below x with the chance 1 - (1 - x)^(n - 1)."""
    rng = np.random.default_rng(0)
    space = space_of(*CASES["shares"])
    shares = space.to_rows(scatter(space.domain, 200, rng))
    assert [(shares < x).mean() for x in (0.01, 0.1, 0.3)] == pytest.approx([0.086, 0.613, 0.960], abs=0.03)
    space = space_of(*CASES["agents"])
    assert np.median(space.to_rows(scatter(space.domain, 200, rng)).sum(1)) == pytest.approx(
        350 * 0.5 ** (1 / 7), abs=12
    )
    for case, centre, radius in (("disc", (0, 0), 1), ("tiny disc", (90, -70), 0.01)):
        space = space_of(*CASES[case])
        distances = np.linalg.norm(space.to_rows(scatter(space.domain, 200, rng)) - centre, axis=1) / radius
        assert np.median(distances) == pytest.approx(0.5**0.5, abs=0.12)
