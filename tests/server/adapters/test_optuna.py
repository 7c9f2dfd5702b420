import pickle

import numpy as np
import optuna
import pytest

from zonat_client import ConflictError, InvalidInputError, NoAnswerError
from zonat_server import open_local
from zonat_server.adapters.optuna import ZonatSampler

optuna.logging.set_verbosity(optuna.logging.ERROR)


def bowl(trial):
    x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", 1e-3, 1e3, log=True)
    noise = np.random.default_rng(trial.study.sampler.seed(trial)).normal(0, 0.5)
    return (x - 1) ** 2 + (np.log10(y) - 1) ** 2 + noise


def run(objective, budget, trials=None, direction="minimize", jobs=1, catch=(), **settings):
    sampler = ZonatSampler(budget, seed=1, **settings)
    study = optuna.create_study(sampler=sampler, direction=direction)
    study.optimize(objective, n_trials=trials or budget, n_jobs=jobs, catch=catch)
    return sampler, study


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_recommends_the_optimum_and_not_the_luckiest_trial(direction, sign):
    sampler, study = run(lambda trial: sign * bowl(trial), 200, direction=direction)
    best = sampler.best()
    assert best.confirmed
    assert best.params["x"] == pytest.approx(1, abs=0.6)
    assert np.log10(best.params["y"]) == pytest.approx(1, abs=0.6)
    assert abs(best.value) < abs(study.best_value)
    planned = [trial.value for trial in sampler.study.trials()]
    assert planned == [trial.value for trial in study.trials]


def test_every_kind_of_distribution():
    def objective(trial):
        trial.suggest_float("fixed", 2, 2)
        return (
            (trial.suggest_int("seed", 0, 20) - 7) ** 2 / 10  # a name that zonat reserves
            + abs(np.log2(trial.suggest_int("batch", 1, 256, log=True)) - 3)
            + abs(trial.suggest_int("tens", 10, 50, step=10) - 40) / 5
            + abs(trial.suggest_float("tenths", 0.1, 0.7, step=0.1) - 0.7) * 10
            + 3 * (trial.suggest_categorical("solver", ["cg", None, 2.5]) is not None)
        )

    sampler, _ = run(objective, 120, start={"tens": 20, "solver": 2.5})
    params = sampler.best().params
    assert sampler.study.status().failed == 0
    assert params["solver"] is None
    assert objective(optuna.trial.FixedTrial(params | {"fixed": 2})) < 4
    assert [type(params[name]) for name in ("seed", "batch", "tens", "tenths")] == [int, int, int, float]


def test_threads_end_with_a_confirmed_answer():
    sampler, _ = run(bowl, 100, jobs=3, method="random")
    assert sampler.best().confirmed


def test_failed_and_pruned_trials_give_no_value():
    def objective(trial):
        value = bowl(trial)
        if trial.number % 5 == 0:
            raise RuntimeError
        if trial.number % 5 == 2 and not trial.study.sampler.confirms(trial):
            trial.report(-1000, 0)
            raise optuna.TrialPruned
        return value

    sampler, study = run(objective, 60, catch=RuntimeError, method="random")
    trials = list(sampler.study.trials())
    assert [trial.value for trial in trials] == [t.value if t.state.name == "COMPLETE" else None for t in study.trials]
    assert any("was pruned" in trial.message for trial in trials)
    assert not any("was pruned" in trial.message for trial in trials if trial.role.startswith(("run-off", "confirm")))
    assert sampler.study.status().finished


def test_enqueued_trials_inform_the_model_and_the_answer_is_still_confirmed():
    sampler, study = run(bowl, 50, trials=10, method="random")
    study.enqueue_trial({"x": 1.25, "y": 10.0})
    study.enqueue_trial({"x": 1.5})
    study.optimize(bowl, n_trials=40)
    assert [trial.params["x"] for trial in sampler.study.trials() if trial.role == "imported"][1:] == [1.25, 1.5]
    assert sampler.best().confirmed


def test_fewer_and_more_trials_than_the_budget():
    sampler, study = run(bowl, 60, trials=30, method="random")
    assert not sampler.best().confirmed
    study.optimize(bowl, n_trials=30)
    first = sampler.best()
    study.optimize(bowl, n_trials=2)
    assert first.confirmed
    assert sampler.best() == first
    study.optimize(bowl, n_trials=58)
    assert (sampler.best().confirmed, sampler.best().evaluations) == (True, first.evaluations + 60)


def test_a_range_that_changes_does_not_hold_up_the_search():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return x + trial.suggest_float("y", 0, 1 if x < 0.6 or not trial.number else 0.1)

    sampler, _ = run(objective, 60, method="random")
    assert sampler.study.status().finished
    assert any("another range for ['y']" in trial.message for trial in sampler.study.trials())


def test_a_new_sampler_starts_from_the_trials_that_a_study_has(tmp_path):
    _, study = run(bowl, 20, method="random")
    for evaluations in (15, 30):  # the second opens the same file, and must not import them again
        study.sampler = ZonatSampler(30, method="random", db=tmp_path / "z.db", resume=True)
        study.optimize(bowl, n_trials=15)
        with open_local(tmp_path / "z.db") as client:
            status = client.study(study.study_name).status()
        assert (status.imported, status.evaluations) == (20, evaluations)


def test_a_script_that_is_run_again_on_one_file_confirms_again(tmp_path):
    for evaluations in (39, 78):
        best = run(bowl, 40, method="random", name="kept", db=tmp_path / "z.db", resume=True)[0].best()
        assert (best.confirmed, best.evaluations) == (True, evaluations)


def test_a_stored_study_is_not_resumed_unasked(tmp_path):
    before = run(bowl, 20, method="random", name="kept", db=tmp_path / "z.db")[0].study
    status = before.status()
    with pytest.raises(ConflictError, match="resume=True"):
        run(bowl, 40, method="random", name="kept", db=tmp_path / "z.db")
    assert before.status() == status


def test_under_hyperband_which_shows_the_sampler_one_bracket_at_a_time():
    def objective(trial):
        trial.report(value := bowl(trial), 1)
        if not trial.study.sampler.confirms(trial) and trial.should_prune():
            raise optuna.TrialPruned
        return value

    pruner = optuna.pruners.HyperbandPruner(max_resource=9)
    study = optuna.create_study(study_name="s", sampler=ZonatSampler(50, method="random", seed=1), pruner=pruner)
    study.optimize(objective, n_trials=50)
    assert study.sampler.study.status().failed
    assert study.sampler.best().confirmed


def test_a_pickled_sampler_goes_on():
    _, study = run(bowl, 50, trials=20, method="random")
    study = pickle.loads(pickle.dumps(study))
    study.optimize(bowl, n_trials=30)
    best = study.sampler.best()
    assert (best.confirmed, best.evaluations) == (True, 49)
    assert pickle.loads(pickle.dumps(study.sampler)).best() == best


def test_misuse_is_named():
    with pytest.raises(NoAnswerError, match="no trial"):
        ZonatSampler(10).best()
    with pytest.raises(InvalidInputError, match="1 to 4 objectives, not 5"):
        optuna.create_study(sampler=ZonatSampler(10), directions=["minimize"] * 5).ask()
    with pytest.raises(InvalidInputError, match="one for each study"):
        optuna.create_study(sampler=run(bowl, 3)[0]).ask()
    with pytest.raises(InvalidInputError, match="start: 'z'"):
        run(bowl, 3, start={"z": 1})


@pytest.mark.parametrize("by_function", [False, True])
def test_constraints_reach_zonat_and_optuna(by_function):
    def objective(trial):
        value = bowl(trial)
        if not by_function:
            trial.set_constraint("x", trial.params["x"] + 1)  # also a parameter's name
        return value

    sampler, study = run(objective, 50, constraints_func=(lambda t: [t.params["x"] + 1]) if by_function else None)
    best = sampler.best()
    assert best.feasible
    assert max(best.params["x"], study.best_params["x"]) <= -1
    assert best.outputs["constraint_0" if by_function else "x_"].value == pytest.approx(best.params["x"] + 1)


def test_a_constraint_that_comes_late_needs_a_new_sampler_and_one_that_goes_is_a_failure():
    def objective(trial):
        if trial.number in (3, 4, 6):
            trial.set_constraint("late", -1.0)
        return bowl(trial)

    study = optuna.create_study(sampler=ZonatSampler(20))
    with pytest.raises(InvalidInputError, match=r"trial 3 has the constraint 'late'.*new ZonatSampler"):
        study.optimize(objective, n_trials=20)
    assert study.sampler.study.status().running == 0
    study.sampler = ZonatSampler(20)
    study.optimize(objective, n_trials=3)
    trials = list(study.sampler.study.trials())
    assert [(trial.role == "imported", "late" in trial.message) for trial in trials] == [(1, 0), (0, 0), (0, 1), (0, 0)]


def test_constraints_func_may_join_a_study_that_has_trials_and_may_raise():
    _, study = run(bowl, 3, method="random")
    study.sampler = ZonatSampler(20, constraints_func=lambda trial: [1 / (5 - trial.number), -1])
    with pytest.raises(ZeroDivisionError):
        study.optimize(bowl, n_trials=5)
    status = study.sampler.study.status()
    assert (len(status.spec.constraints), status.imported, status.succeeded, status.running) == (2, 1, 1, 0)


@pytest.mark.parametrize("own_loop", [False, True])
def test_ctrl_c_hands_the_point_back(own_loop):
    def interrupted(trial):
        bowl(trial)
        raise KeyboardInterrupt

    sampler, study = run(bowl, 30, trials=5, method="random")
    try:
        interrupted(trial := study.ask()) if own_loop else study.optimize(interrupted, n_trials=1)
    except KeyboardInterrupt:
        if own_loop:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
    study.optimize(bowl, n_trials=25)
    assert study.trials[5].params == study.trials[6].params
    assert (sampler.study.status().failed, sampler.study.status().finished) == (0, True)

    study.sampler = ZonatSampler(30, method="random")
    study.ask()
    assert [trial.failure for trial in study.sampler.study.trials()] == [None] * 30


def test_a_failure_holds_its_error():
    study = optuna.create_study(sampler=(sampler := ZonatSampler(10, method="random")))
    study.optimize(lambda trial: bowl(trial) + [0][trial.number == 3], n_trials=5, catch=IndexError)
    assert [trial.message.partition(":")[0] for trial in sampler.study.trials() if trial.failure] == ["IndexError"]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::optuna.exceptions.ExperimentalWarning")
def test_a_retry_is_no_failure_and_its_lost_trial_is_handed_back():
    sampler, study = run(bowl, 30, trials=5, method="random")
    bowl(lost := study.ask())
    study._storage.set_trial_state_values(lost._trial_id, optuna.trial.TrialState.FAIL)  # as a missed heartbeat does
    optuna.storages.RetryFailedTrialCallback()(study, study.trials[-1])
    study.optimize(bowl, n_trials=25)
    assert study.trials[6].params == lost.params
    assert (sampler.study.status().failed, sampler.study.status().finished) == (0, True)


def test_several_objectives_give_the_models_front_and_not_the_luckiest_trials():
    def objective(trial):
        x, noise = trial.suggest_float("x", 0, 1), np.random.default_rng(trial.number).normal(0, 0.1, 2)
        return x + noise[0], x + noise[1]

    study = optuna.create_study(sampler=ZonatSampler(100, seed=1), directions=["minimize", "maximize"])
    study.optimize(objective, n_trials=100)
    front = study.sampler.front()
    assert len(front) > 2
    assert all(best.confirmed and best.outputs.keys() == {"values_0", "values_1"} for best in front)
    # The second less the first is 0 at every point, so all that a front shows of it is luck.
    ours = np.mean([best.goals[1].value - best.goals[0].value for best in front])
    assert abs(ours) < np.mean([trial.values[1] - trial.values[0] for trial in study.best_trials]) / 2


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_under_a_partial_fixed_sampler_only_trials_at_its_values_count():
    def objective(trial):
        return trial.suggest_float("x", 0, 1) + trial.suggest_int("y", 0, 9)

    study, sampler = optuna.create_study(), ZonatSampler(20, method="random")
    for y in (3, 4):
        study.enqueue_trial({"y": y})
    study.optimize(objective, n_trials=2)
    study.sampler = optuna.samplers.PartialFixedSampler({"y": 3}, sampler)
    study.enqueue_trial({"y": 9})
    study.optimize(objective, n_trials=20)
    best, trials = sampler.best(), list(sampler.study.trials())
    assert (best.confirmed, best.params["y"], len(trials)) == (True, 3, 20)
    assert [trial.value - trial.params["x"] for trial in trials] == pytest.approx([3] * 20)

    study.sampler = optuna.samplers.PartialFixedSampler({"y": 4}, sampler)
    with pytest.raises(InvalidInputError, match=r"began with \{'y': 3\} fixed.*a new ZonatSampler"):
        study.ask()
