import numpy as np
import pytest
from scipy import stats

from tests.server.study.honesty import CASES, NOISES, coverage
from tests.server.study.support import SPACE, bowl, spend
from zonat_client import Float
from zonat_client.records import StudyState
from zonat_server.study.intervals import gain_interval, mean_interval, share_interval
from zonat_server.study.outputs import _output


def test_with_nothing_nearby_the_interval_is_students():
    runs = np.random.default_rng(0).normal(size=9)
    assert mean_interval(dict(enumerate(runs)), np.empty(0)) == pytest.approx(
        stats.ttest_1samp(runs, 0).confidence_interval()
    )


@pytest.mark.parametrize("noise", NOISES)
def test_nine_runs_and_the_noise_nearby_cover_the_mean(noise):
    rng = np.random.default_rng(1)
    samples = [np.array([NOISES[noise](rng) for _ in range(129)]) for _ in range(500)]
    intervals = [mean_interval(dict(enumerate(sample[:9])), sample[9:]) for sample in samples]
    assert np.mean([low <= 0 <= high for low, high in intervals]) >= 0.93


def test_the_searchs_noise_narrows_the_interval_of_two_runs_and_it_still_covers():
    samples = np.random.default_rng(1).normal(size=(500, 15))
    alone, lent = (
        np.array([mean_interval(dict(enumerate(each[:2])), each[2:], at_answer=at_answer) for each in samples])
        for at_answer in (False, True)
    )
    assert np.mean((lent[:, 0] <= 0) & (lent[:, 1] >= 0)) >= 0.95
    assert np.median(np.diff(lent)) < np.median(np.diff(alone)) / 2


@pytest.mark.parametrize(("pairs", "runs"), [(2, 5), (4, 9), (15, 29)])
@pytest.mark.parametrize("shared", [0, 0.9])
def test_the_gain_is_covered_where_the_start_is_noisier(pairs, runs, shared):
    rng, held = np.random.default_rng(3), []
    for _ in range(500):
        best = rng.normal(size=runs)
        start = 5 * (shared * best[:pairs] + (1 - shared**2) ** 0.5 * rng.normal(size=pairs))
        low, high = gain_interval(dict(enumerate(start)), dict(enumerate(best)), rng.normal(size=150))
        held.append(low <= 0 <= high)
    assert np.mean(held) >= 0.92


@pytest.mark.parametrize(("pairs", "runs", "searched"), [(1, 2, 1), (2, 3, 2), (3, 2, 0)])
@pytest.mark.parametrize("at_start", [0.1, 1, 10])
def test_the_gain_is_covered_with_the_searchs_runs_of_the_start(pairs, runs, searched, at_start):
    rng, held = np.random.default_rng(3), []
    for _ in range(200):
        start, best = dict(enumerate(at_start * rng.normal(size=pairs))), dict(enumerate(rng.normal(size=runs)))
        low, high = gain_interval(start, best, rng.normal(size=40), searched=at_start * rng.normal(size=searched))
        held.append(low <= 0 <= high)
    assert np.mean(held) >= 0.92


def test_equal_runs_have_no_interval_unless_the_search_saw_a_rare_event(client):
    def width(name, event):
        study = client.create_study(name, SPACE, budget=100, seed=1, method="random")
        spend(study, lambda t: t.params["x"] ** 2 + np.sin(t.params["y"]) / 100 + event * (t.id % 20 == 10))
        return np.ptp(study.best().interval)

    assert width("smooth", 0) == 0 < width("eventful", 5)


def test_what_sets_scenarios_apart_is_no_noise():
    rng, strata, held, widths = np.random.default_rng(0), np.array([0, 0, 0, 0, 1, 1]), [], []
    for _ in range(300):
        low, high = mean_interval(dict(enumerate(100 * strata + rng.normal(size=6))), np.empty(0), strata)
        held.append(low <= 50 <= high)
        widths.append(high - low)
    assert 0.91 < np.mean(held) < 0.99
    assert np.median(widths) < 3


@pytest.mark.parametrize("wins", [0, 3, 9])
def test_two_levels_have_the_exact_binomial_interval(wins):
    expected = np.array(stats.binomtest(wins, 9).proportion_ci())
    assert share_interval({at: 5 if at < wins else -5 for at in range(9)}, (-5, 5)) == pytest.approx(10 * expected - 5)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_interval_holds_the_true_mean(case):
    held, gains_held, width = coverage(case, studies=200)
    assert min(held, gains_held) >= 0.92
    assert "Gaussian" not in case or width < 2


def test_pure_noise_gives_no_lucky_value_and_no_gain(client):
    study = client.create_study("demo", {"x": Float(-5, 5, size=20)}, budget=2000, seed=1)
    rng = np.random.default_rng(1)
    spend(study, lambda trial: rng.normal(), batch=20)
    best = study.best()
    assert min(trial.value for trial in study.trials()) < -3
    assert abs(best.value) < 0.6
    assert not best.improved


def test_confirmation_runs_one_frozen_point_and_the_start_on_fresh_seeds(client):
    study = client.create_study("demo", SPACE, budget=200, seed=1)
    search = spend(study, most=187)
    estimate = study.best()
    assert not estimate.confirmed
    runs = study.ask(50)
    assert (study.status().state, study.ask(), study.ask().finished) == (StudyState.CONFIRMING, [], False)
    study.tell_many([(trial, bowl(trial)) for trial in runs])
    runs += spend(study, batch=50)
    best = study.best()
    own, start = ([trial for trial in runs if trial.role == role] for role in ("confirm", "confirm-start"))
    count = 9 - sum(trial.role == "run-off" for trial in runs)
    assert [trial.params for trial in own] == [best.params] * count == [estimate.params] * count
    assert [trial.params for trial in start] == [{"x": 0, "y": 0}] * 4
    assert len({trial.seed for trial in own} - {trial.seed for trial in search}) == count >= 7
    assert {trial.seed for trial in start} < {trial.seed for trial in own}
    assert best.value == pytest.approx(np.mean([bowl(trial) for trial in own]))
    assert best.gain == pytest.approx(5, abs=0.3)
    assert best.confirmed
    assert best.improved


def test_a_straggler_does_not_hold_up_confirmation_or_move_the_answer(study):
    (straggler,) = study.ask()
    assert len(spend(study)) == 99
    params = study.best().params
    study.tell(straggler, -1e9)
    assert (study.best().params, study.status().finished) == (params, True)


def test_maximizing_mirrors_minimizing(client):
    low = client.create_study("low", SPACE, budget=100, seed=1)
    high = client.create_study("high", SPACE, budget=100, seed=1, goal="maximize")
    spend(low)
    spend(high, lambda trial: -bowl(trial))
    least, most = low.best(), high.best()
    assert (most.params, most.value, most.gain) == (least.params, -least.value, least.gain)
    assert most.interval == pytest.approx((-least.interval[1], -least.interval[0]))


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_interval_scales_with_the_objective(client, study, scale):
    scaled = client.create_study("scaled", SPACE, budget=100, seed=1, method="random")
    spend(study)
    spend(scaled, lambda trial: scale * bowl(trial))
    assert np.divide(scaled.best().interval, scale) == pytest.approx(study.best().interval)
    assert np.divide(scaled.best().gain_interval, scale) == pytest.approx(study.best().gain_interval)


@pytest.mark.parametrize("budget", [1, 2, 3, 5, 9, 20])
def test_a_tiny_budget_is_spent_exactly_and_answers(client, budget):
    study = client.create_study("demo", SPACE, budget=budget, seed=1)
    assert len(spend(study, batch=4)) == budget
    assert np.isfinite(study.best().value)
    assert study.best().confirmed == (budget > 2)


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_imported_point_far_enough_to_overflow_is_left_out_of_the_answer(client):
    study = client.create_study("demo", {name: Float(start=0, step=0.1) for name in "xy"}, budget=100, seed=1)
    study.add({"x": 1e308, "y": 1e308}, 1e300)
    spend(study)
    best = study.best()
    assert best.confirmed
    assert best.interval == pytest.approx((best.value, best.value), abs=0.3)


@pytest.mark.parametrize("fault", [{"load": 5.0}, {"value": 50.0}])
def test_more_budget_loses_no_confirmed_answer(client, fault):
    def run(trial):
        return {"value": bowl(trial), "load": float(not any(trial.params.values()))}

    study = client.create_study("demo", SPACE, budget=30, seed=1, confirm=8, constraints=["load <= 0.5"])
    spend(study, run, batch=8)
    before = study.best()
    study.set_budget(50)
    spend(study, lambda t: run(t) | (fault if t.role in ("confirm", "run-off") and t.params != before.params else {}))
    after = study.best()
    assert (after.params, after.confirmed, after.feasible, after.improved) == (before.params, True, True, True)
    assert "fell back" in after.note
    study.compare(runs=2)
    assert before.params in [trial.params for trial in spend(study, run)]
    assert (study.best().params, study.best().runs) == (before.params, after.runs + 2)


def test_the_bends_of_an_output_are_not_its_noise_but_rare_events_are():
    rng, widths = np.random.default_rng(0), []
    for _ in range(15):
        offsets = rng.normal(size=(120, 2))
        seen = np.r_[np.zeros(9), offsets[:, 0] ** 2] + rng.normal(size=129) / 10
        events = 20 * (np.arange(129) % 20 == 19)
        widths.append([np.ptp(_output(each, np.zeros(129, int), offsets).interval) for each in (seen, seen + events)])
    smooth, eventful = np.median(widths, 0)
    assert smooth < 0.6 < 4 < eventful


def test_a_risk_beside_another_part_is_not_held_to_what_single_runs_give(client):
    study = client.create_study("demo", SPACE, budget=40, seed=1, goal="minimize cvar(value, 0.6) - value")
    spend(study, batch=20)
    assert study.best().interval[1] > study.best().value > 0
