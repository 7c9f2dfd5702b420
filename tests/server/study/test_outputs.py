"""Named outputs, from a tell to the store, and the terms that name them."""

import math
import struct

import numpy as np
import pytest

from tests.server.study.support import SPACE, open_client, spend
from zonat_client import ConflictError, EarlierResult, Float, InvalidInputError, Receipt, limits
from zonat_client.spec import StudySpec

RUN = {"cost": 3.0, "late": 0.5}


def create(client, goal="minimize cost", constraints=("late <= 1",), **more):
    return client.create_study("demo", SPACE, budget=40, seed=1, goal=goal, constraints=constraints, **more)


def log(client):
    with client._transport.database.read() as tables:
        return tables.log(tables.study("demo").id, 0, 1000)


def test_a_run_is_stored_with_its_goal_its_excesses_and_every_output(client):
    study = create(client, "maximize 2 * cost - x", ["prob(wait > 2) <= 0.25", "late + y >= 1"])
    trial = study.ask(4)[-1]
    study.tell(trial, {"cost": np.float32(3), "late": np.True_, "wait": 7, "spare": None})
    study.add({"x": 1, "y": 2}, RUN | {"wait": 0})
    told, added = list(study.trials(trial.id - 1))
    assert repr(told.outputs) == "{'cost': 3.0, 'late': 1.0, 'spare': nan, 'wait': 7.0}"
    assert (told.value, added.value) == (6 - trial.params["x"], 5)
    excesses = [x for entry in log(client) for x in struct.unpack("<2d", entry.excesses)]
    assert excesses == pytest.approx([0.75, -trial.params["y"], -0.25, -1.5])


@pytest.mark.parametrize(("goal", "value", "text"), [("minimize", 3, None), ("minimize -value", -3, '{"value":3.0}')])
def test_one_number_is_the_output_named_value(client, goal, value, text):
    study = create(client, goal, ())
    (trial,) = study.ask()
    assert [study.tell(trial, 3), study.tell(trial, {"value": 3})] == [Receipt.ACCEPTED, Receipt.DUPLICATE]
    assert [(t.value, t.outputs) for t in study.trials()] == [(value, {"value": 3})]
    assert [(entry.outputs, entry.excesses) for entry in log(client)] == [(text, b"")]


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        (
            {"cost": 1, "Late": 2},
            "error",
            "named 'late'; it gave 'Late', 'cost'. Is 'late' meant to be the output 'Late'",
        ),
        ({"cost": 1, "late": math.inf}, "non-finite", "the output 'late' was inf"),
        ({"cost": -math.inf}, "non-finite", "the output 'cost' was -inf; the run gave no output named 'late'"),
        ({"cost": 1, "late": 0}, "non-finite", "the term of 'mean(1 / late) <= 9' was nan"),
    ],
)
def test_an_output_that_cannot_serve_makes_a_failure_that_names_it(client, given, kind, words):
    study = create(client, constraints=["mean(1 / late) <= 9"])
    study.tell(study.ask()[0], given)
    study.add({"x": 0, "y": 0}, given)
    assert [(t.failure, t.value, t.outputs, words in t.message) for t in study.trials()] == [
        (kind, None, given, True)
    ] * 2


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "empty"),
        ({"cost": "3"}, "the output 'cost' must be a number"),
        ({1: 2}, "a name must be a text"),
        ({"a\n": 2}, "control character"),
        (dict.fromkeys(map(str, range(limits.OUTPUTS + 1)), 0), "past the limit"),
    ],
)
def test_bad_outputs_are_refused_and_the_trial_stays_open(study, given, words):
    (trial,) = study.ask()
    with pytest.raises(InvalidInputError, match=words):
        study.tell(trial, given)
    assert study.tell(trial, 1) == Receipt.ACCEPTED


def test_a_repeat_is_judged_on_all_outputs(client):
    study = create(client)
    study.tell(trial := study.ask()[0], RUN | {"spare": math.nan})
    assert study.tell(trial, {"spare": None} | RUN) == Receipt.DUPLICATE
    for other, words in ((RUN | {"spare": 1}, "spare = nan .* spare = 1.0"), (RUN, "without 'spare'")):
        with pytest.raises(ConflictError, match=words):
            study.tell(trial, other)


def test_a_misspelt_name_is_said_at_once_and_stops_the_study_after_eight(client, caplog):
    study = create(client, constraints=["xx + y <= 1"])
    spend(study, lambda _: RUN, most=1)
    assert "Is 'xx' meant to be the parameter 'x'?" in caplog.text
    assert len(spend(study, lambda _: RUN)) == 7
    assert caplog.text.count("no output named") == 1
    assert "no output named 'xx'; it gave 'cost', 'late'" in study.status().reason


def test_a_corrected_study_keeps_its_name_and_its_runs(tmp_path):
    with open_client(tmp_path / "a.db") as client, open_client(tmp_path / "a.db") as other:
        study = create(client, "minimize cots", ["lat <= 1", "xx <= -1"])
        study.add_many([({"x": 1, "y": 1}, RUN), EarlierResult({"x": 2, "y": 2}, None, 0, "crash")])
        ran = spend(study, lambda trial: RUN | {"cost": trial.id})
        for x in (-2, 2):
            study.enqueue({"x": x, "y": 4})
        stale = other.study("demo")
        with pytest.raises(ConflictError, match="goal was"):
            create(client, "maximize cots", ["lat <= 1", "xx <= -1"])
        assert create(client, "minimize cost", ["lat <= 1", "xx <= -1"]).status().imported == 2
        study = create(client, "minimize cost", ["late <= 1", "x <= -1"])

        kept = [(t.id, t.params, t.seed, t.value, t.role) for t in study.trials(2)]
        assert kept == [(t.id, t.params, t.seed, t.id, "imported") for t in ran]
        assert (study.status().imported, len(log(client)), next(study.trials()).value) == (10, 10, 3)
        with pytest.raises(ConflictError, match="replaced"):
            stale.ask()
        more = spend(other.study("demo"), lambda _: RUN)
        assert (len(more), more[0].params) == (40, {"x": -2, "y": 4})
        assert max(trial.params["x"] for trial in more) <= -1


def test_no_correction_after_a_success_and_none_with_another_objectives_runs(client):
    def register(goal, version):
        return client.register(StudySpec(name="demo", parameters=SPACE, budget=40, goal=goal, objective={"f": version}))

    spend(register("minimize cots", "1"), lambda _: RUN)
    register("minimize cots", "2")
    study = register("minimize cost", "2")
    assert ({trial.state for trial in study.trials()}, study.status().imported) == ({"refunded"}, 0)
    study.tell_many(zip(study.ask(2), [{"late": 1}, RUN], strict=True))
    with pytest.raises(ConflictError, match="goal was"):
        register("minimize late", "2")


def test_terms_are_compared_by_their_meaning(client):
    space = SPACE | {"z": Float(0, 1)}

    def constraints_of(goal, *constraints):
        return client.create_study("demo", space, budget=40, goal=goal, constraints=constraints).constraints

    first = constraints_of("minimize", "late <= 1", "x * y <= 2", "x == z", "prob(0 < a < 1) >= 0.5")
    assert constraints_of("Minimise  mean(value)", "prob(1>a>0)>=.5", "z==x", "y*x<=2", "1>=late") == first
    for goal, constraints, words in (
        ("minimize 2 * value", first, "goal was"),
        ("minimize", first[1:], "constraint 'late <= 1' was removed"),
        ("minimize", ("late <= 1.1", *first[1:]), "constraint 'late <= 1.1' was added"),
    ):
        with pytest.raises(ConflictError, match=words):
            constraints_of(goal, *constraints)


def test_a_point_that_breaks_a_rule_can_be_imported_but_not_enqueued(client):
    study = create(client, "minimize", ["x + y <= -1"])
    assert "x + y <= -1" in study.status().note
    study.add({"x": 1, "y": 1}, 2.0)
    with pytest.raises(InvalidInputError, match=r"breaks the rule 'x \+ y <= -1'"):
        study.enqueue({"x": 1, "y": 1})
    assert study.enqueue({"x": 1, "y": -2}) == study.ask()[0].id
