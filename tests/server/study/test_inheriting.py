"""A changed problem starts from an earlier study."""

import numpy as np
import pytest

from tests.server.study.support import SPACE, open_client, spend
from tests.server.study.widening import PROBLEMS
from zonat_client import Choice, ConflictError, Float, Int, InvalidInputError, NotFoundError
from zonat_client.spec import StudySpec
from zonat_server.store.tables import Tables


def model(trial, shift=0.0):
    x, y = trial.params["x"], trial.params.get("y", -2)
    noise = 0.1 * np.random.default_rng(trial.seed).normal()
    return {"value": (x - 1) ** 2 + (y + 2) ** 2 + noise + shift, "other": (x + 3) ** 2 + (y - 3) ** 2 + noise}


def register(client, name, version="1", same_objective=False, **changes):
    fields = {"parameters": SPACE, "budget": 40, "seed": 1, "method": "random"} | changes
    return client.register(
        StudySpec(name=name, objective={"model": version} if version else {}, **fields), same_objective=same_objective
    )


@pytest.fixture
def old(client):
    spend(study := register(client, "old", budget=60), model)
    return study


def heir(client, **changes):
    return register(client, "new", start_from="old", **changes)


def test_wider_bounds_take_every_result_once_and_leave_the_old_study_alone(client, old):
    before = old.status(), list(old.trials()), old.best()
    for _ in range(2):
        new = heir(client, parameters=SPACE | {"x": Float(-9, 9)})
    assert [(t.params, t.outputs, t.seed) for t in new.trials()] == [(t.params, t.outputs, t.seed) for t in before[1]]
    assert new.status().note == "It starts from 60 results of 'old'."
    assert not {trial.seed for trial in spend(new, model)} & {trial.seed for trial in before[1]}
    assert (new.best().evaluations, new.best().confirmed) == (40, True)
    assert (old.status(), list(old.trials()), old.best()) == before
    client.delete_study("old")
    assert heir(client, parameters=SPACE | {"x": Float(-9, 9)}).status().imported == 60


def test_narrower_bounds_take_the_results_within_them(client, old):
    new = heir(client, parameters=SPACE | {"x": Float(2, 5)}, method="auto", budget=12)
    assert 0 < new.status().imported == sum(trial.params["x"] >= 2 for trial in old.trials()) < 60
    assert min(trial.params["x"] for trial in spend(new, model)) >= 2


def test_another_goal_and_limit_are_measured_on_the_stored_outputs(client, old):
    new = heir(client, goal="minimize other", constraints=["value <= 18"], method="auto")
    assert [trial.value for trial in new.trials()] == [trial.outputs["other"] for trial in old.trials()]
    assert new.best().params == pytest.approx({"x": -1.65, "y": 1.3}, abs=0.7)  # before any run of its own


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"version": "2"}, "the objective has changed"),
        ({"parameters": {"x": SPACE["x"]}}, "parameter 'y' was dropped"),
        ({"parameters": SPACE | {"k": Int(0, 4), "c": Choice(["a", "b"])}}, "parameter 'k' was added"),
        ({"scenarios": ["wet", "dry"]}, "only one of the two has scenarios"),
        ({"goal": "minimize unheard_of"}, "none is within the bounds and has the outputs"),
    ],
)
def test_results_of_another_function_only_say_where_to_begin(client, old, change, why):
    new = heir(client, method="auto", **change)
    assert why in new.status().note
    assert not list(new.trials())
    assert new.ask()[0].params["x"] == pytest.approx(old.best().params["x"])


def test_the_user_may_vouch_for_a_changed_objective(client, old):
    assert heir(client, version="2", same_objective=True).status().imported == 60


@pytest.mark.parametrize(("shift", "kept"), [(0, True), (-0.02, False), (-50, False)])
def test_without_a_hash_a_few_runs_tell_whether_the_objective_has_changed(tmp_path, shift, kept):
    with open_client(tmp_path / "a.db") as client, open_client(tmp_path / "a.db") as reader:
        spend(register(client, "old", "", budget=60), model)
        new = heir(client, version="")
        reader.study("new").best()
        checks = spend(new, lambda trial: model(trial, shift), most=4)
        assert {trial.role for trial in checks} == {"enqueued"}
        assert new.status().imported == 56 * kept
        assert ("do not count" in new.status().note) != kept
        spend(new, lambda trial: model(trial, shift + 100 * (not kept)), most=1)
        if not kept:  # no process goes on with a model of the old results
            assert reader.study("new").best().params in [trial.params for trial in checks]
        spend(new, model)
        assert new.best().evaluations == 40


def test_an_objective_mended_before_its_first_success_drops_the_inherited_results(client, old):
    heir(client)
    assert heir(client, version="2").status().imported == 0


def test_scenarios_are_matched_by_name(client):
    old = register(client, "old", scenarios=["wet", "dry", "hot"], method="auto")
    for at, scenario in enumerate(["wet", "dry", "hot"]):
        old.add({"x": at, "y": 0}, at, scenario=scenario)
    new = heir(client, scenarios=["hot", "cold", "wet"], method="auto")
    assert [(trial.value, trial.scenario) for trial in new.trials()] == [(0, "wet"), (2, "hot")]


def test_a_creation_that_fails_leaves_nothing(client, old, monkeypatch):
    with pytest.raises(NotFoundError, match="no study named 'typo'"):
        register(client, "new", start_from="typo")
    with pytest.raises(InvalidInputError, match="another name"):
        register(client, "new", start_from="new")
    with pytest.raises(ConflictError, match="start_from was None"):
        register(client, "old", start_from="other")
    monkeypatch.setattr(Tables, "set_inheritance", None)
    with pytest.raises(TypeError):
        heir(client)
    assert [status.name for status in client.list_studies()] == ["old"]


@pytest.mark.slow
@pytest.mark.parametrize("problem", [each for each in PROBLEMS if each.mixed], ids=str)
def test_a_widened_bound_on_a_mixed_space_needs_half_the_runs_of_a_fresh_start(problem):
    fresh, inherited = problem.regrets(problem.short)
    assert inherited <= fresh
