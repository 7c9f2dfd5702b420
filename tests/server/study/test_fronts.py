import numpy as np
import pytest

from tests.server.study.support import issued, open_client, spend
from zonat_client import Float, InvalidInputError

SPACE = {"x": Float(0, 1), "y": Float(0, 1)}
GOALS = ["minimize cost", "maximize service"]


def means(params):
    """The front is where y = 0.8. Its knee is at x = 0.5."""
    x, waste = params["x"], (params["y"] - 0.8) ** 2
    return {"cost": 1000 * (x**2 + waste), "service": 1 - (1 - x) ** 2 - waste}


def run(trial):
    noise = np.random.default_rng([trial.seed, trial.id]).normal(size=2) * [20, 0.02]
    return {name: mean + each for (name, mean), each in zip(means(trial.params).items(), noise, strict=True)}


@pytest.fixture(scope="module")
def study():
    found = open_client().create_study("s", SPACE, budget=48, goal=GOALS, seed=0)
    spend(found, run, batch=4)
    return found


def test_the_front_is_spread_out_in_order_and_every_answer_has_been_checked(study):
    front = study.front()
    xs = [answer.params["x"] for answer in front]
    assert xs == sorted(xs)
    assert np.diff([0, *xs, 1]).max() < 0.25
    assert max(abs(answer.params["y"] - 0.8) for answer in front) < 0.15
    checked = [trial.params for trial in study.trials() if trial.role == "confirm"]
    assert all(answer.confirmed and answer.runs and answer.params in checked for answer in front)


def test_each_goal_has_an_interval_that_is_narrower_than_one_run_would_give(study):
    pairs = [
        (goal, truth)
        for each in study.front()
        for goal, truth in zip(each.goals, means(each.params).values(), strict=True)
    ]
    assert np.mean([goal.interval[0] <= truth <= goal.interval[1] for goal, truth in pairs]) > 0.8
    assert np.median([np.ptp(goal.interval) for goal, _ in pairs[::2]]) < 2 * 1.96 * 20


def test_the_best_is_the_knee_and_says_that_it_is_one_of_a_front(study):
    best, front = study.best(), study.front()
    assert best in front
    assert best.params["x"] == pytest.approx(0.5, abs=0.15)
    assert (best.front_size, [goal.goal for goal in best.goals]) == (len(front), GOALS)
    assert best.outputs["service"].interval == best.goals[1].interval


def test_answers_keep_limits_and_rules_and_stay_out_of_where_runs_fail():
    constraints = ["service >= 0.6", "x + y <= 1.6"]
    limited = open_client().create_study("s", SPACE, budget=48, goal=GOALS, constraints=constraints, seed=0)
    spend(limited, lambda trial: np.nan if trial.params["x"] > 0.9 else run(trial), batch=4)
    front = [answer.params for answer in limited.front()]
    assert len(front) > 4
    assert all(means(each)["service"] > 0.59 and each["x"] <= min(0.9, 1.6 - each["y"] + 1e-9) for each in front)


def test_there_is_a_front_from_the_first_result_on_and_a_restart_changes_nothing(tmp_path):
    def part(path, most):
        with open_client(path) as client:
            opened = client.create_study("s", SPACE, budget=16, goal=GOALS, seed=0)
            return spend(opened, run, most), opened.front()

    first, (only,) = part(tmp_path / "a.db", 1)
    assert [goal.value for goal in only.goals] == pytest.approx(list(run(first[0]).values()))
    second, third, whole = part(tmp_path / "a.db", 8), part(tmp_path / "a.db", None), part(None, None)
    assert (issued(first + second[0] + third[0]), third[1]) == (issued(whole[0]), whole[1])


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        ({"goal": [f"minimize {name}" for name in "abcde"]}, "1 to 4, not 5"),
        ({"goal": ["minimize a", "maximize a"]}, "the same term"),
        ({"goal": GOALS, "method": "spsa"}, "optimizes one mean"),
    ],
)
def test_what_cannot_be_done_is_refused(problem, cause):
    with pytest.raises(InvalidInputError, match=cause):
        open_client().create_study("s", SPACE, budget=50, **problem)
