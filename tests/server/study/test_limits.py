"""Limits on outputs, and steering by rules, through a study with default settings."""

import numpy as np
import pytest

from tests.benchmarks.constrained import CASES, FOUR, bowl, case, gaussian, outcome, solve, vector
from tests.server.study.support import spend
from zonat_client import Choice, Float, Int
from zonat_server.optimizers.base import Excesses
from zonat_server.study.feasibility import chances, unknown, updated
from zonat_server.study.runoff import Candidate, fallback

LINE = {"x": Float(-5, 5)}


@pytest.mark.quality
@pytest.mark.parametrize(("studies", "least"), [(6, 5), pytest.param(40, 36, marks=pytest.mark.slow)])
def test_the_answer_stands_back_from_a_noisy_limit_and_no_further(studies, least):
    feasible, _, gaps, _ = np.array([outcome("plane", seed) for seed in range(studies)]).T
    assert feasible.sum() >= least
    assert np.median(gaps) <= 0.8


@pytest.mark.quality
@pytest.mark.parametrize("studies", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_a_slack_limit_costs_next_to_nothing(studies):
    free, limited = (
        case(FOUR, 300, vector(bowl), gaussian(value=1, load=0.5), 0, **each) for each in ({}, {"load": 10})
    )
    regrets = [[solve(each, seed)[1]["value"] for seed in range(studies)] for each in (free, limited)]
    assert np.mean(regrets[1]) < 1.25 * np.mean(regrets[0]) < 0.5


@pytest.mark.quality
@pytest.mark.parametrize(
    ("name", "gap"),
    [
        ("exact", 0.01),
        ("chance", 3),
        ("switches", 2),
        ("knapsack", 1.5),
        ("shares", 0.01),
        ("disc", 0.05),
    ],
)
def test_it_ends_near_the_constrained_optimum(name, gap):
    best, means = solve(CASES[name], 0)
    assert abs(means["value"] - CASES[name].least) < gap
    assert best.feasibility > 0.9
    assert CASES[name].feasible(means)


@pytest.mark.quality
@pytest.mark.slow
def test_in_a_mixed_space_it_ends_near_the_constrained_optimum_on_every_seed():
    plant = CASES["plant"]
    found = [solve(plant, seed) for seed in range(3)]
    assert all(best.feasibility > 0.9 and plant.feasible(means) for best, means in found)
    assert sum(abs(means["value"] - plant.least) for _, means in found) < 6


@pytest.mark.quality
def test_a_huge_cost_is_no_penalty_if_it_alone_keeps_the_limits(client):
    def run(trial):
        big, x = trial.params["plant"] == "big", trial.params["x"]
        return {"value": 1e6 * big + x + 0.01 * rng.normal(), "late": (0.3 if big else 3) - x + 0.02 * rng.normal()}

    rng, space = np.random.default_rng(0), {"x": Float(0, 1), "plant": Choice(["small", "medium", "big"])}
    study = client.create_study("s", space, budget=80, seed=0, constraints="late <= 0")
    spend(study, run)
    assert (study.best().params["plant"], study.best().feasible) == ("big", True)


@pytest.mark.quality
def test_with_nothing_feasible_the_answer_is_the_least_violation_and_says_so_first(client):
    rng, study = np.random.default_rng(0), client.create_study("s", LINE, budget=150, seed=0, constraints="late <= 1")
    for most in 100, None:
        spend(study, lambda t: {"value": t.params["x"], "late": 2 + (t.params["x"] - 3) ** 2 + rng.normal() / 10}, most)
        best = study.best()
        assert best.params["x"] == pytest.approx(3, abs=0.3)
        assert best.note.startswith("Nothing feasible")
        assert (best.feasible, best.improved, best.feasibility < 0.01) == (False, False, True)


@pytest.mark.quality
def test_mending_a_start_that_breaks_a_limit_is_an_improvement_at_any_cost(client):
    study = client.create_study("s", LINE, budget=100, seed=0, goal="minimize cost", constraints="served >= 2")
    spend(study, lambda trial: {"cost": trial.params["x"], "served": trial.params["x"]})
    best = study.best()
    assert 2 <= best.params["x"] < 2.001
    assert (best.gain < 0, best.start_feasibility, best.feasibility, best.improved) == (True, 0, 1, True)


@pytest.mark.quality
@pytest.mark.parametrize("relation", ["<=", "<"])
def test_an_exact_count_may_sit_on_its_bound_unless_the_limit_is_strict(client, relation):
    space, limit = {"n": Int(0, 40, start=2)}, f"busy {relation} 14"
    study = client.create_study("s", space, budget=80, seed=0, goal="maximize", constraints=limit)
    spend(study, lambda trial: {"value": trial.params["n"], "busy": 2 * trial.params["n"]})
    assert (study.best().params["n"], study.best().feasibility) == (7 if relation == "<=" else 6, 1)


def test_a_recommendation_that_breaks_a_limit_in_fresh_runs_falls_back(client):
    study = client.create_study("s", LINE, budget=200, seed=0, goal="maximize", constraints="load <= 2")
    spend(study, lambda trial: {"value": trial.params["x"], "load": trial.params["x"]}, 187)
    frozen = study.best().params
    spend(study, lambda trial: {"value": trial.params["x"], "load": 9 if trial.params == frozen else trial.params["x"]})
    best = study.best()
    assert best.params != frozen
    assert best.feasible
    assert "broke a limit" in best.note


def test_a_share_that_no_run_has_shown_is_not_taken_for_certain(client):
    study = client.create_study("s", LINE, budget=30, seed=0, constraints="prob(wait > 2) <= 0.01")
    spend(study, lambda trial: {"value": trial.params["x"] ** 2, "wait": 0})
    (limit,) = study.best().limits
    assert limit.value == 0
    assert limit.interval[1] > 0.05
    assert limit.probability < 0.6


def test_the_units_of_a_limit_do_not_matter(client):
    answers = []
    for unit in 2.0**-40, 2.0**40:
        rng, limit = np.random.default_rng(0), f"load <= {unit!r}"
        study = client.create_study(str(unit), LINE, budget=80, seed=0, goal="maximize", constraints=limit)
        spend(study, lambda t, u=unit, r=rng: {"value": t.params["x"], "load": u * (t.params["x"] + r.normal() / 5)})
        answers.append((study.best().params["x"], study.best().feasibility))
    assert answers[0] == pytest.approx(answers[1])


def test_outputs_that_no_term_names_get_intervals_that_cover(client):
    rng, covered = np.random.default_rng(0), []
    for seed in range(15):
        study = client.create_study(f"s{seed}", LINE, budget=60, seed=seed, goal="minimize cost")
        spend(study, lambda t: {"cost": (t.params["x"] - 1) ** 2, "other": t.params["x"] + rng.normal(), "fixed": 3})
        best = study.best()
        low, high = best.outputs["other"].interval
        covered.append(low <= best.params["x"] <= high < low + 12)
        assert best.outputs["fixed"].interval == (3, 3)
    assert sum(covered) >= 13


def test_fresh_runs_update_the_estimate_as_two_gaussians_do():
    prior, runs = Excesses(*np.array([[-0.2], [0.1], [0.4]])), np.array([[0.4], [-0.4], [0.4], [-0.4], [0.0]])
    means, errors, noises = updated(prior, runs)
    precision = 1 / 0.1**2 + 5 / 0.4**2
    assert (noises[0], errors[0], means[0]) == pytest.approx((0.4, precision**-0.5, -0.2 / 0.1**2 / precision))
    assert updated(prior, runs + 50).means[0] == pytest.approx(50, abs=0.1)
    assert chances(updated(unknown(np.zeros(2)), np.array([[0.0, 1e-9]] * 2))).tolist() == [1, 0]


def test_runs_that_show_more_noise_than_the_model_saw_weaken_its_estimate():
    prior, runs = Excesses(*np.array([[-0.1], [1e-6], [1e-6]])), np.array([[-0.1], [0.9], [0.9]])
    assert chances(updated(prior, runs))[0] < 0.5


def test_a_share_counts_the_answers_own_runs(client):
    study = client.create_study("s", LINE, budget=5, seed=0, constraints="prob(wait > 2) <= 0.1")
    spend(study, lambda trial: {"value": trial.params["x"], "wait": 9 * (trial.role == "confirm")})
    best = study.best()
    assert (best.limits[0].value, best.feasible) == (1, False)
    assert best.limits[0].interval[0] < 0.5


@pytest.mark.parametrize(("load", "chance"), [(0, 0.75), (9, 0.25)])
def test_one_run_says_on_which_side_a_limit_probably_is(client, load, chance):
    study = client.create_study("s", LINE, budget=1, seed=0, constraints="load <= 1")
    spend(study, lambda trial: {"value": 0, "load": load})
    assert (study.best().feasibility, study.best().limits[0].interval) == (chance, None)


@pytest.mark.parametrize("unit", [1e-15, 1e200])
def test_a_limits_figures_have_its_units(client, unit):
    study = client.create_study("s", LINE, budget=30, seed=0, goal="minimize x", constraints=f"load <= {9 * unit}")
    for most in 2, None:
        spend(study, lambda trial: {"load": unit * (3 + trial.params["x"] / 10)}, most)
        best = study.best()
        assert best.limits[0].value / unit == pytest.approx(3, abs=0.6)
        assert best.interval == (best.value, best.value) == (best.params["x"],) * 2


@pytest.mark.parametrize(("excess", "failures", "falls_back"), [(-3, 1, True), (0.3, 0, True), (-3, 4, False)])
def test_a_broken_limit_yields_to_a_lesser_violation_or_a_failure_by_chance(excess, failures, falls_back):
    def ran(value, excess, failures):
        excesses = [np.float64(excess + noise).tobytes() for noise in (-1, 0, 1)]
        return Candidate(b"", dict.fromkeys(range(3), value), failures, prior=unknown(np.ones(1)), excesses=excesses)

    leader, start = ran(0.0, 3, 0), ran(9.0, excess, failures)
    assert (fallback(leader, [leader, start], np.empty(0), b"start").mean == 9) == falls_back


@pytest.mark.parametrize(
    ("excess", "rival", "chosen"),
    [(0.3, None, b"leader"), (3, None, b"start"), (0.3, -1, b"rival"), (3, -0.5, b"rival")],
)
def test_a_limit_in_doubt_does_not_cost_the_whole_gain(excess, rival, chosen):
    def ran(point, value, excess):
        excesses = [np.float64(excess + noise).tobytes() for noise in (-1, 0, 1)]
        return Candidate(point, dict.fromkeys(range(3), value), prior=unknown(np.ones(1)), excesses=excesses)

    leader, start = ran(b"leader", 0.0, excess), ran(b"start", 9.0, -9)
    rivals = [ran(b"rival", 1.0, rival)] if rival else []
    assert fallback(leader, [leader, start, *rivals], np.empty(0), b"start").point == chosen


def test_the_start_is_no_lesser_violation_for_having_missed_the_rare_excesses():
    modelled = Excesses(*np.array([[2.5], [1], [15]]))
    leader = Candidate(b"leader", {0: 0.0}, prior=modelled, excesses=[np.float64(-0.2).tobytes()] * 4)
    start = Candidate(b"start", {0: 9.0}, prior=unknown(modelled.noises), excesses=[np.float64(0.9).tobytes()] * 3)
    assert leader.feasibility + 0.1 < start.feasibility < 0.5
    assert fallback(leader, [leader, start], np.empty(0), b"start") is leader


def test_a_fallback_has_the_bad_news_of_the_leader_and_leaves_the_candidates_as_they_were():
    def ran(point, expected, excess):
        prior = Excesses(*np.array([[expected], [0.5], [1]]))
        return Candidate(point, {0: 0.0}, prior=prior, excesses=[np.float64(excess).tobytes()] * 9)

    leader, safer = ran(b"leader", -1, 1), ran(b"safer", -4, -3)
    chosen = fallback(leader, [leader, safer], np.empty(0), b"start")
    assert (chosen.point, safer.prior.means[0]) == (b"safer", -4)
    assert chosen.prior.means[0] == pytest.approx(-4 + leader.limits.means[0] + 1)


@pytest.mark.quality
def test_it_finds_the_one_part_of_the_space_where_a_limit_is_not_saturated(client):
    study = client.create_study("s", {"x": Float(-5, 5, size=2)}, budget=200, seed=0, constraints="late <= 0.2")
    spend(study, lambda t: {"value": sum(t.params["x"]), "late": min(1, sum((x - 3) ** 2 for x in t.params["x"]) / 5)})
    assert study.best().feasible
    assert study.best().value == pytest.approx(6 - 2**0.5, abs=0.1)
