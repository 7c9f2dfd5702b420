"""Effects, slices, ranges, bounds that hold the answer back, and the forecast, against closed forms."""

import math

import numpy as np
import pytest

from tests.server.study.support import open_client, spend
from zonat_client import Bool, Choice, Float, Int
from zonat_client.records import EarlierResult
from zonat_server.optimizers.base import Results
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.insight import anova, ranges
from zonat_server.optimizers.insight.forecast import Signs, forecast, least_worthwhile

WIDE = Float(-8, 8, step=1)


@pytest.fixture(autouse=True)
def no_fault_is_passed_over(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if record.exc_info]


def solved(client, space, mean, budget, noise=0.0, **settings):
    def run(trial):
        value = mean(**trial.params)
        return value + noise * np.random.default_rng([trial.seed, trial.id]).normal() if noise else value

    study = client.create_study("demo", space, budget=budget, seed=1, **settings)
    spend(study, run)
    return study


def assert_effects(study, expected, tolerance):
    """Exactly these interactions; and parameters that are not named have no effect."""
    effects = {effect.parameters: effect for effect in study.distribution().effects}
    assert {term for term in effects if len(term) > 1 or term in expected} == set(expected)
    for term, effect in effects.items():
        assert effect.size == pytest.approx(expected.get(term, 0), abs=tolerance)
        assert effect.interval[0] <= expected.get(term, 0) <= effect.interval[1]
    return effects


@pytest.mark.parametrize(("goal", "unit"), [("minimize", 1.0), ("maximize", -1e9), ("minimize", 1e-200)])
def test_effects_and_slices_of_a_quadratic_are_in_the_users_units_and_sign(client, goal, unit):
    def mean(a, b, idle):
        return unit * (3 * (a - 1) ** 2 + b**2 + 2 * (a - 1) * b + 50)

    study, size = solved(client, {"a": WIDE, "b": WIDE, "idle": WIDE}, mean, 130, goal=goal), abs(unit)
    expected = {("a",): size * 3 * 2**0.5, ("b",): size * 2**0.5, ("a", "b"): size * 2}
    low, high = assert_effects(study, expected, 0.2 * size)["a",].interval
    assert high < 2 * low
    params, slices = study.best().params, study.distribution().slices
    assert [line.name for line in slices] == ["a", "b", "idle"]
    for line in slices:
        truth = np.array([mean(**params | {line.name: setting}) for setting in line.settings])
        assert (line.lows <= truth).all()
        assert (truth <= line.highs).all()
        nearby = np.abs(np.array(line.settings) - params[line.name]) < 1.5
        assert np.median(np.subtract(line.highs, line.lows)[nearby]) < size


def test_effects_are_sized_over_a_step_and_a_random_choice(client):
    def mean(x, kind, on, idle):
        return x**2 + 6 * "abc".index(kind) + 3 * (2 * on - 1) * ("abc".index(kind) - 1)

    space = {"x": WIDE, "kind": Choice(["a", "b", "c"]), "on": Bool(), "idle": Int(0, 8)}
    study = solved(client, space, mean, 80)
    cells = [{"x": 0.0, "kind": kind, "on": on, "idle": 4} for kind in "abc" for on in (False, True)]
    study.add_many(EarlierResult(cell, mean(**cell)) for cell in cells)  # the search has no need to try them all
    assert_effects(study, {("x",): 2**0.5, ("kind",): 6 * (2 / 3) ** 0.5, ("kind", "on"): 3 * (2 / 3) ** 0.5}, 0.4)
    lines = {line.name: line for line in study.distribution().slices}
    assert (lines["kind"].settings, lines["on"].settings) == (["a", "b", "c"], [False, True])
    assert lines["kind"].values == pytest.approx([-3, 6, 15], abs=0.3)
    assert all(type(setting) is int for setting in lines["idle"].settings)


def test_an_answer_far_along_an_idle_parameter_still_sees_the_early_runs():
    rng = np.random.default_rng(0)
    early, late = rng.normal(size=(40, 2)), rng.normal(size=(90, 2)) * [1e-7, 4] + [0, 8]
    points, zeros = np.r_[early, late], np.zeros(130, int)
    results = Results(points, points[:, 0] ** 2, zeros, zeros, ("",) * 130, ())
    domain = Domain.box(np.full(2, -50.0), np.full(2, 50.0))
    sizes = [effect.size for effect in anova.analyse(domain, np.array([0.0, 12.0]), results).effects()]
    assert sizes == pytest.approx([2**0.5, 0], abs=0.1)


def test_a_steep_plain_sum_has_no_interaction(client):
    space = {"a": Float(-3, 3), "b": Float(-3, 3), "n": Int(0, 10)}
    study = solved(client, space, lambda a, b, n: math.exp(a) - 2 * a + (b - 1) ** 4 + abs(n - 3), 80, noise=0.05)
    assert sorted(effect.parameters for effect in study.distribution().effects) == [("a",), ("b",), ("n",)]


def test_switches_keep_their_higher_terms(client):
    def mean(s):
        s = 2 * np.array(s) - 1
        return 5.0 * s[3] - 3 * s[1] * s[7] + 2 * s[0] * s[1] * s[7]

    expected = {("s[3]",): 5, ("s[1]", "s[7]"): 3, ("s[0]", "s[1]", "s[7]"): 2}
    study = solved(client, {"s": Bool(size=12)}, mean, 150)
    assert_effects(study, expected, 0.1)
    found = study.best().ranges
    assert (found["s[3]"], found["s[5]"]) == ((False,), (False, True))


@pytest.mark.parametrize("method", ["random", "spsa"])
def test_any_method_gets_effects_and_ranges(client, method):
    study = solved(client, {"a": Float(-4, 4, step=1), "b": WIDE}, lambda a, b: 3 * a**2 + 0 * b, 60, method=method)
    best, (a, b) = study.best(), study.distribution().effects
    assert a.interval[0] <= math.hypot(6 * best.params["a"], 3 * 2**0.5) <= a.interval[1]
    assert b.interval[0] == 0
    assert best.ranges["a"][0] <= best.params["a"] <= best.ranges["a"][1]
    assert best.forecast


def test_scenarios_are_averaged_over_and_a_risk_measure_gets_nothing(client):
    study = client.create_study("seasons", {"a": WIDE}, budget=50, seed=1, scenarios=[-1, 1])
    spend(study, lambda trial: (trial.params["a"] - trial.scenario) ** 2)
    assert_effects(study, {("a",): math.hypot(2 * study.best().params["a"], 2**0.5)}, 0.2)
    (line,) = study.distribution().slices
    assert line.values == pytest.approx(np.square(line.settings) + 1, abs=0.2)

    study = solved(client, {"a": WIDE}, lambda a: a**2, 40, noise=0.1, goal="minimize quantile(value, 0.7)")
    best, found = study.best(), study.distribution()
    assert not any([best.ranges, best.held_back, best.forecast, found.effects, found.slices])


def test_ranges_are_narrow_where_a_parameter_matters_and_a_bound_is_named(client):
    def mean(sharp, gentle, idle, pressed, rate):
        return 20 * (sharp - 1) ** 2 + (gentle + 1) ** 2 - 2 * pressed + math.log(rate) ** 2

    space = dict.fromkeys(["sharp", "gentle", "idle", "pressed"], Float(-2, 2)) | {"rate": Float(0.1, 100, log=True)}
    best = solved(client, space, mean, 300, noise=0.1).best()
    widths = {name: high - low for name, (low, high) in best.ranges.items()}
    assert 0 < widths["sharp"] < widths["gentle"] < 1.5 < widths["idle"]
    for name, (low, high) in best.ranges.items():
        assert low <= best.params[name] <= high
        assert max(mean(**best.params | {name: end}) for end in (low, high)) < mean(**best.params) + 0.3
    assert best.held_back == ("pressed",)


def test_an_optimum_at_a_bound_is_not_held_back(client):
    space = {"exact": Int(0, 6), "pressed": Int(10, 70, every=10), "x": Float(0, 1), "kind": Choice(["a", "b", "c"])}
    best = solved(client, space, lambda exact, pressed, x, kind: exact**2 - pressed / 5 + x + (kind == "b"), 70).best()
    assert best.held_back == ("pressed", "x")
    assert {name: best.ranges[name] for name in ("exact", "pressed")} == {"exact": (0, 0), "pressed": (70, 70)}
    assert "b" not in best.ranges["kind"]


def test_a_bound_holds_nothing_back_where_a_limit_stops_it_first(client):
    def outputs(a, b, c):
        return {"value": (a - 0.3) ** 2 + (b - 0.3) ** 2 - c, "load": c - 0.499}

    best = solved(client, dict.fromkeys("abc", Float(-1, 1)), outputs, 130, constraints=["load <= 0.5"]).best()
    assert (best.params["c"], best.held_back) == (pytest.approx(0.999, abs=1e-4), ())


@pytest.mark.parametrize("constraint", ["a + b <= 0.5", "load <= 0.5"])
def test_ranges_and_slices_keep_to_limits_and_rules(client, constraint):
    space = {"a": Float(-1, 1), "b": Float(-1, 1), "c": Float(-1, 1)}

    def outputs(a, b, c):
        return {"value": (a - 1) ** 2 + (b - 1) ** 2 - c, "load": a + b}

    study = solved(client, space, outputs, 130, constraints=[constraint])
    best = study.best()
    assert max(best.ranges["a"][1] + best.params["b"], best.ranges["b"][1] + best.params["a"]) <= 0.5 + 1e-6
    assert best.held_back == ("c",)
    (line,) = (line for line in study.distribution().slices if line.name == "a")
    assert (max(line.settings) + best.params["b"] <= 0.5 + 1e-6) == constraint.startswith("a")


def test_a_bound_holds_nothing_back_if_a_rule_stops_it_there_too(client):
    space = {"a": Int(0, 5), "b": Int(0, 5), "c": Int(0, 5)}
    best = solved(client, space, lambda a, b, c: b - 2 * a - c, 50, constraints=["a + b <= 5"]).best()
    assert (best.params, best.held_back) == ({"a": 5, "b": 0, "c": 5}, ("b", "c"))


def test_an_absent_parameter_has_no_range_and_no_slice(client):
    space = {"solver": Choice(["direct", "iterative"]), "relax": Float(0, 2, when={"solver": "iterative"}), "x": WIDE}
    study = solved(client, space, lambda solver, x, relax=None: x**2 + (0 if relax is None else 3 + relax), 40)
    assert set(study.best().ranges) == {line.name for line in study.distribution().slices} == {"solver", "x"}


def rosenbrock(x, n):
    x = np.array([*x, n])
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


def test_more_budget_is_worth_it_in_a_valley_and_not_at_the_bottom_of_a_bowl(client):
    valley = solved(client, {"x": Float(-2, 2, size=5), "n": Int(-2, 2)}, rosenbrock, 70).best()
    assert valley.value > 2
    assert valley.forecast.worthwhile
    assert 0 <= valley.forecast.interval[0] < valley.forecast.gain <= valley.forecast.interval[1] <= valley.value + 0.1
    client.delete_study("demo")
    bowl = solved(client, {"a": WIDE, "b": WIDE}, lambda a, b: 7 - (a - 1) ** 2 - b**2, 100, goal="maximize").best()
    assert not bowl.forecast.worthwhile
    assert bowl.forecast.interval[1] < 1e-3


@pytest.mark.parametrize(
    ("value", "gained", "noise", "least"), [(900, 100, 0, 1), (4, 3000, 0, 0.4), (1e-9, 10, 0, 1e-3), (900, 100, 8, 2)]
)
def test_what_is_worth_it(value, gained, noise, least):
    assert least_worthwhile(value, gained, noise) == pytest.approx(least)


@pytest.mark.parametrize("noise", [0.0, 2.0])
def test_a_forecast_grows_with_the_doubt_and_keeps_within_its_range_and_the_room(noise):
    found = [forecast(Signs(doubt, 0.5, noise, 0.0, 12.0, 5), 1.0, noise) for doubt in np.logspace(-3, 3, 25)]
    gains, lows, highs, verdicts = np.array(found).T
    assert (np.diff(gains) >= 0).all()
    assert ((lows < gains) & (gains <= highs) & (highs <= 12)).all()
    assert (verdicts == (gains > 1)).all()
    assert (verdicts[0], verdicts[-1]) == (False, True)
    assert (lows[0] < 0) == bool(noise)  # only noise can make a later answer worse


def test_more_budget_is_worth_it_for_a_noisy_bowl_only_while_runs_are_few(client):
    def bowl(x):
        return 500 + float(((np.array(x) - 3) ** 2).sum())

    assert solved(client, {"x": Float(-8, 8, step=1, size=14)}, bowl, 40, noise=1.0).best().forecast.worthwhile
    client.delete_study("demo")
    assert not solved(client, {"x": Float(-8, 8, step=1, size=3)}, bowl, 200, noise=1.0).best().forecast.worthwhile


@pytest.mark.parametrize(("noise", "worthwhile"), [(0.0, False), (3.0, True)])
def test_more_budget_wins_back_the_margin_from_a_noisy_limit(client, noise, worthwhile):
    def run(trial):
        x = trial.params["x"]
        return {"cost": x, "late": 10 - x + noise * np.random.default_rng([trial.seed, trial.id]).normal()}

    space = {"x": Float(0, 20, start=18)}
    study = client.create_study("demo", space, budget=60, seed=1, goal="minimize cost", constraints=["late <= 0"])
    spend(study, run)
    ahead = study.best().forecast
    assert ahead.worthwhile == worthwhile
    assert ahead.gain <= 0.01 + 5 * noise / 60**0.5  # the margin is a few standard errors


def test_looking_changes_nothing_and_repeats():
    def history(looking):
        with open_client() as client:
            study, trials = client.create_study("demo", {"a": WIDE, "n": Int(0, 9)}, budget=36, seed=3), []
            while more := spend(study, lambda t: (t.params["a"] - 1) ** 2 + t.params["n"] + t.seed % 7 / 50, most=7):
                trials += more
                if looking:
                    assert (study.best(), study.distribution()) == (study.best(), study.distribution())
            return [(trial.params, trial.seed) for trial in trials], study.best()

    assert history(True) == history(False)


def test_a_fault_here_does_not_block_the_answer(client, monkeypatch, caplog):
    study = solved(client, {"a": WIDE}, lambda a: (a - 1) ** 2, 30)
    whole = study.best()
    monkeypatch.setattr(ranges, "Surroundings", None)
    monkeypatch.setattr(anova, "analyse", None)
    best, found = study.best(), study.distribution()
    assert whole.ranges
    assert (best.params, best.ranges, found.names, found.effects) == (whole.params, {}, ["a"], [])
    assert sum(bool(record.exc_info) for record in caplog.records) == 2
    caplog.clear()
