"""Problems on which an answer can be plainly wrong, through a study with default settings."""

import itertools
import re

import numpy as np
import pytest

from tests.benchmarks import crossed, lean, random_traps
from tests.benchmarks.traps import TRAPS, knapsack
from tests.server.study.support import SPACE, bowl, open_client, spend
from zonat_client import Bool, Choice, Float, Int

LONG = "rare-cost", "risky-switch", "risky-switches", "win-or-lose"


@pytest.mark.quality
@pytest.mark.parametrize("name", TRAPS)
def test_no_trap_is_sprung(name):
    seeds, by_chance = (5, 1) if name == "win-or-lose" else (1 if name in LONG else 2, 0)
    assert sum(bool(TRAPS[name].fault(seed)) for seed in range(seeds)) <= by_chance


@pytest.mark.quality
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("a limit", "added-penalty"),
        ("a limit on a risk", "penalty-at-start"),
        ("scenarios", "queues"),
        ("scenarios", "stray-spikes"),
        ("a risk", "noisy-plateau"),
        ("a raised budget", "added-penalty-long"),
        ("imports", "queues"),
        ("imports", "added-penalty"),
        ("stray failures", "exact-plateau"),
        ("its own limit", "mixed-risk"),
        ("its own limit", "exact-plateau"),
        ("quick failures", "island"),
        ("quick failures", "exact-plateau"),
        ("slow good runs", "penalty-amid-spikes"),
    ],
)
def test_no_trap_is_sprung_inside_another_kind_of_problem_or_run_another_way(kind, name):
    assert not any(crossed.wrong(kind, name, seed) for seed in range(2))


@pytest.mark.quality
@pytest.mark.parametrize("problem", [{"scenarios": ["a", "b"]}, {"goal": "minimize cvar(value, 0.6)"}])
def test_a_start_on_the_largest_penalty_keeps_its_value_under_any_term(client, problem):
    trap, rng = TRAPS["penalty-at-start"], np.random.default_rng(0)
    study = client.create_study("demo", trap.space, budget=100, seed=0, **problem)
    spend(study, lambda trial: trap.noise(trap.mean(trial.params), trial.params, rng))
    best = study.best()
    assert best.value < 1
    assert best.start_value > 1e307


@pytest.mark.quality
def test_spikes_in_one_goal_and_a_rare_cost_in_another_leave_a_front_sharp_and_honest(client):
    def means(x, y):
        return np.array([x, 1 - x]) ** 2 + 3 * (y - 0.8) ** 2 + [0, 1]

    def measured(seed):
        """The front's extent, how far it lies off the true one, and its intervals' coverage."""
        rng, space = np.random.default_rng(seed), {"x": Float(0, 1), "y": Float(0, 1)}
        study = client.create_study(f"s{seed}", space, budget=200, seed=seed, goal=["minimize a", "minimize b"])

        def run(trial):
            events = 30 * rng.choice([-1, 0, 1], p=[0.03, 0.94, 0.03]), 20 * (rng.random() < 0.05) - 1
            return dict(zip("ab", means(**trial.params) + events + 0.02 * rng.normal(size=2), strict=True))

        spend(study, run)
        front = study.front()
        x, y = np.array([list(each.params.values()) for each in front]).T
        low, high = np.array([[goal.interval for goal in each.goals] for each in front]).transpose(2, 0, 1)
        truths = np.array(list(map(means, x, y)))
        return np.ptp(x), np.median(abs(y - 0.8)), np.mean((low <= truths) & (truths <= high))

    extent, offset, coverage = np.median(list(map(measured, range(5))), axis=0)
    assert extent > 0.6
    assert offset < 0.04
    assert coverage > 0.9


@pytest.mark.quality
def test_the_gains_interval_allows_for_a_rare_cost_that_the_starts_runs_may_miss():
    trap = TRAPS["risky-start"]
    for best in map(trap.solve, (0, 9, 13)):  # on these seeds they do
        gain = trap.mean({"x": [0.75, 0.75]}) - trap.mean(best.params)
        assert max(best.gain_interval[0], 2) < gain < best.gain_interval[1]


@pytest.mark.quality
def test_graded_penalties_do_not_hide_what_sets_good_points_apart():
    assert knapsack(0) + knapsack(1) < 0.4


@pytest.mark.quality
@pytest.mark.parametrize(
    ("harm", "numbers"), [("rare costs", [1000, 1002, 1007, 1008]), ("failures", [1005, 1014, 1015, 1021])]
)
def test_margins_that_only_protect_together_are_kept(harm, numbers):
    """A search that expects no harm from savings gets all of these wrong."""
    assert sum(lean.wrong(harm, number) for number in numbers) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_is_seldom_sprung_over_many_seeds(name):
    assert sum(bool(TRAPS[name].fault(seed)) for seed in range(20)) <= (2 if name in LONG else 1)


@pytest.mark.quality
def test_it_looks_across_the_space_when_nine_tenths_and_the_start_fail(client):
    study = client.create_study("demo", SPACE, budget=200, seed=1)
    while trials := study.ask():
        x, y = trials[0].params.values()
        study.fail(trials[0], "diverged") if x < 4 else study.tell(trials[0], (x - 4.5) ** 2 + y**2)
    best = study.best()
    assert list(best.params.values()) == pytest.approx([4.5, 0], abs=0.01)
    assert (best.confirmed, best.start_value, best.failed_runs) == (True, None, 0)


def test_a_last_run_that_fails_does_not_give_up_a_point_that_ran_in_the_search(client):
    study = client.create_study("demo", SPACE, budget=40, seed=0)
    trials = spend(study, lambda trial: np.nan if trial.role == "confirm" else bowl(trial))
    best = study.best()
    assert best.params in [trial.params for trial in trials[:37]]
    assert (best.confirmed, best.failed_runs) == (False, 1)
    assert best.value < bowl(trials[0]) / 10


def cheap_and_flaky(client, seed, after):
    """The cost is x. From trial `after` on, runs fail with the chance (1 - x) / 2."""
    study = client.create_study(f"s{seed}", {"x": Float(0, 1, start=1)}, budget=300, seed=seed)
    rng = np.random.default_rng(seed)

    def run(trial):
        x = trial.params["x"]
        return np.nan if trial.id > after and rng.random() < (1 - x) / 2 else x + 0.01 * rng.normal()

    spend(study, run)
    return study.best()


@pytest.mark.quality
def test_the_answer_stays_back_from_cheap_settings_that_fail_by_chance(client):
    assert sum(0.5 < cheap_and_flaky(client, seed, 0).params["x"] < 1 for seed in range(12)) >= 11


def test_an_answer_that_fails_more_than_the_start_says_so_and_is_no_improvement(client):
    warned = 0
    for seed in range(8):
        best = cheap_and_flaky(client, seed, 280)  # too late for the search to learn
        if best.failed_runs >= 0.3 * (best.runs + best.failed_runs):
            assert (best.fails_more, best.improved) == (True, False)
            assert best.note.startswith("This answer fails more often than the start")
            warned += 1
    assert warned


@pytest.mark.quality
@pytest.mark.slow
def test_failures_at_random_leave_a_gain_an_improvement(client):
    rng = np.random.default_rng(1)
    for seed in range(6):
        study = client.create_study(f"s{seed}", SPACE, budget=200, seed=seed)
        spend(study, lambda trial: np.nan if rng.random() < 0.15 else bowl(trial))
        assert (study.best().improved, study.best().note) == (True, "")


@pytest.mark.quality
@pytest.mark.parametrize(
    "idle",
    [[Float(0, 1)] * 4, [Float(0, 1), Int(0, 10), Choice(["a", "b", "c"]), Bool()]],
    ids=["reals", "mixed"],
)
def test_parameters_with_no_effect_stay_at_their_start(client, idle):
    rng, stayed = np.random.default_rng(2), []
    for seed in range(5):
        space = {"a": Float(0, 1), "b": Float(0, 1), **{f"idle{at}": each for at, each in enumerate(idle)}}
        study = client.create_study(f"s{seed}", space, budget=300, seed=seed)
        start = spend(
            study, lambda t: 3 * (t.params["a"] - 0.8) ** 2 + 3 * (t.params["b"] - 0.2) ** 2 + 0.1 * rng.normal()
        )[0].params
        best = study.best().params
        assert (best["a"], best["b"]) == pytest.approx((0.8, 0.2), abs=0.08)
        assert best["idle0"] not in (0, 1)
        stayed += [best[name] == start[name] for name in space if name.startswith("idle")]
    assert np.mean(stayed) >= 0.8


@pytest.mark.quality
def test_a_point_that_ran_is_kept_in_case_all_fail_with_their_idle_parameters_at_the_start():
    assert set(random_traps.faults(2016)) <= {"outside its interval"}


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_the_interval_of_a_rare_win_stays_within_0_and_1(client, goal):
    rng = np.random.default_rng(3)
    study = client.create_study("demo", SPACE, budget=400, seed=1, goal=goal)
    for most in 300, None:
        spend(study, lambda _: float((rng.random() < 0.02) == (goal == "maximize")), most)
        low, high = study.best().interval
        assert 0 <= low <= high <= 1
    assert low <= (0.02 if goal == "maximize" else 0.98) <= high


@pytest.mark.parametrize(("bad", "why"), [(100.0, "ran clearly worse"), (np.nan, r"failed (\d) of \1 runs")])
def test_a_recommendation_that_turns_out_bad_falls_back_to_the_next_candidate(client, bad, why):
    study = client.create_study("demo", SPACE, budget=200, seed=1)
    spend(study, most=187)
    frozen = study.best().params
    spend(study, lambda trial: bad if trial.params == frozen else bowl(trial))
    best = study.best()
    assert best.params != frozen
    assert list(best.params.values()) == pytest.approx([1, -2], abs=0.5)
    assert re.fullmatch(
        f"The point that the search recommended {why}, so the answer fell back to the next candidate.", best.note
    )
    assert (best.confirmed, best.improved, best.failed_runs) == (True, True, 0)


@pytest.mark.parametrize("bad", [100.0, np.nan])
def test_if_every_candidate_is_bad_the_answer_is_the_start(client, bad):
    study = client.create_study("demo", SPACE, budget=200, seed=1)
    spend(study, lambda trial: bad if trial.id > 187 and any(trial.params.values()) else bowl(trial))
    best = study.best()
    assert (best.params, best.improved, best.confirmed) == ({"x": 0, "y": 0}, False, True)
    assert best.value == pytest.approx(5, abs=0.3)
    assert best.note.endswith("so the answer fell back to the start.")


def test_results_imported_after_the_freeze_do_not_lend_the_answer_their_value(client):
    study = client.create_study("demo", SPACE, budget=200, seed=1)
    spend(study, most=187)
    before = study.best()
    study.ask()
    for x, y in np.random.default_rng(0).normal([-4, 4], 0.2, (60, 2)).tolist():
        study.add({"x": x, "y": y}, (x + 4) ** 2 + (y - 4) ** 2 - 50)
    after = study.best()
    assert (after.params, after.value, after.interval) == (before.params, before.value, before.interval)


@pytest.mark.parametrize("method", ["auto", "random"])
def test_an_event_in_one_run_of_twenty_counts_in_full_in_the_interval(client, method):
    """It has a standard deviation of 4.4, even if no confirmation run met it."""
    count = itertools.count()
    study = client.create_study("demo", SPACE, budget=400, seed=1, method=method)
    spend(study, lambda trial: bowl(trial) + 20 * (next(count) % 20 == 7 and trial.id < 380))
    best = study.best()
    assert (best.interval[1] - best.value) * best.runs**0.5 > 0.9 * 1.96 * 4.4


def test_a_restart_between_the_stages_changes_nothing(tmp_path):
    def objective(trial):
        return abs(trial.params["x"] - 1) ** 0.5 + bowl(trial) / 10

    with open_client() as client:
        whole = spend(study := client.create_study("demo", SPACE, budget=60, seed=3), objective)
        best, pieces = study.best(), []
    for most in 54, *[1] * 6:
        with open_client(tmp_path / "a.db") as client:
            pieces += spend(study := client.create_study("demo", SPACE, budget=60, seed=3), objective, most)
            again = study.best()
    assert [(t.params, t.seed, t.role) for t in pieces] == [(t.params, t.seed, t.role) for t in whole]
    assert again == best
