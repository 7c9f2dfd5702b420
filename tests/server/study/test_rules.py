"""Rules, grids and conditions, through studies."""

import numpy as np
import pytest

from tests.server.study.rule_cases import CASES, FORGIVEN, keeps, named, params_at, space_of
from tests.server.study.support import open_client, spend
from zonat_client import Bool, Choice, Float, Int, InvalidInputError
from zonat_server.optimizers.random_search import scatter

TUNED = {
    "relax": Float(0, 2, every=0.1, when={"smooth": True}),
    "smooth": Bool(when={"solver": ["cg", "gmres"]}),
    "solver": Choice(["direct", "cg", "gmres"]),
    "batch": Int(16, 500, every=16, log=True),
    "fill": Float(0, 1, size=2, when={"batch": [16, 32, 48, 64]}),
}


def bowl(trial):
    numbers = np.hstack([value for value in trial.params.values() if not isinstance(value, str)]).astype(float)
    return float(((numbers - np.linspace(1, 3, len(numbers))) ** 2).sum()) + np.random.default_rng(trial.id).normal(
        0, 0.1
    )


def all_params(study):
    trials = spend(study, bowl, batch=10)
    assert len(trials) == study.status().spec.budget
    return [trial.params for trial in trials] + [study.best().params]


@pytest.mark.parametrize(
    ("method", "case"),
    [
        *(("auto", case) for case in ("shares", "mixed", "three of thirty", "one point")),
        *(("random", case) for case in ("shares", "mixed", "knapsack", "hyperbola", "one point")),
        *(pytest.param("auto", case, marks=pytest.mark.slow, id=f"every-{case}") for case in CASES),
    ],
)
def test_no_trial_or_answer_breaks_a_rule(client, method, case):
    parameters, rules = CASES[case]
    study = client.create_study("s", parameters, budget=60, constraints=rules, method=method, seed=1)
    assert [params for params in all_params(study) if not keeps(params, rules, case in FORGIVEN)] == []


@pytest.mark.parametrize("method", ["auto", "random"])
def test_no_trial_or_answer_breaks_a_grid_or_a_condition(client, method):
    points = all_params(client.create_study("s", TUNED, budget=60, constraints=["batch < 200"], method=method, seed=1))
    for params in points:
        assert ("smooth" in params) == (params["solver"] != "direct")
        assert ("relax" in params) == params.get("smooth", False)
        assert ("fill" in params) == (params["batch"] <= 64)
        assert params["batch"] in range(16, 200, 16)
        assert params.get("relax", 0) in [tenths / 10 for tenths in range(21)]
    assert {"relax" in params for params in points} == {"fill" in params for params in points} == {True, False}


def test_a_field_of_switches_honours_conditions(client):
    parameters = {"on": Bool(), "flags": Bool(size=4, when={"on": True})}
    study = client.create_study("s", parameters, budget=40, method="natural-gradient", options={"estimator": "ridge"})
    assert {(params["on"], "flags" in params) for params in all_params(study)} == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        (Float(0, 0.35, every=0.1), [0, 0.1, 0.2, 0.3]),
        (Float(-0.15, 0.15, every=0.1), [-0.15, -0.05, 0.05, 0.15]),
        (Float(0, 1, every=1 / 3), [0, 1 / 3, 2 / 3, 1]),
        (Float(1e-9, 3e-9, every=1e-9, log=True), [1e-9, 2e-9, 3e-9]),
        (Float(0.01, 3, every=1, log=True), [0.01, 1.01, 2.01]),
        (Int(-5, 9, every=5), [-5, 0, 5]),
        (Int(3, 4, every=5), [3]),
    ],
)
def test_a_grid_has_just_its_values(parameter, values):
    space = space_of({"x": parameter, "other": Bool()})
    points = scatter(space.domain, 100, np.random.default_rng(0))
    params = params_at(space, points)
    assert sorted({each["x"] for each in params}) == values
    assert (space.to_points(space.from_params(params)) == points).all()


def test_a_grid_needs_no_high():
    space = space_of({"x": Float(low=0.5, start=0.7, step=1, every=0.1)})
    assert params_at(space, space.domain.snap(np.array([[-9.0], [1000.03]]))) == [{"x": 0.5}, {"x": 1000.7}]


def test_the_spread_on_a_grid_is_in_the_users_units(client):
    study = client.create_study("s", {"x": Float(0, 1, every=0.01)}, budget=20, method="random")
    assert study.distribution().spread == pytest.approx([12**-0.5], rel=0.02)


def test_equal_settings_are_equal_points():
    space = space_of(TUNED | {"only": Choice(["a"], when={"smooth": False}), "last": Float(0, 1, when={"only": "a"})})
    points = scatter(space.domain, 100, np.random.default_rng(0))
    params = params_at(space, points)
    assert {each.get("smooth") for each in params if "last" in each} == {False}
    assert space.to_points(space.from_params(params)) == pytest.approx(points, abs=1e-12)


@pytest.mark.parametrize(
    ("parameters", "rules", "note"),
    [
        (named("ab", Float(0, 2)), ["a + b <= 2"], ""),
        (named("ab", Float(0, 2)), ["a >= 0", "a + b <= 1"], "'a + b <= 1', so it was moved to a = 0.5 and b = 0.5."),
        ({"a": Float(0, 2), "b": Float(0, 4, start=1)}, ["a + b <= 1"], "a = 0.8 and b = 0.2."),
        (named("xy", Float(0, 9, start=0)), ["x * y >= 4"], "x = 2 and y = 2."),
        ({"k": Choice([8, 1, 4]), "on": Bool()}, ["k < 8", "on >= 1"], "k = 4 and on = true."),
        (*CASES["unbounded"], "a = 6, b = 5, c = 4 and d = 3."),
        (*CASES["far disc"], "moved to x = 8999."),
        # A stored study's points are measured from its start, so a release must not settle these ties otherwise.
        (*CASES["three of thirty"], "f[3] = true, f[12] = true and f[21] = true."),
        (*CASES["hyperbola"], "x = 2 and y = 2."),
    ],
)
def test_a_start_that_breaks_a_rule_moves_to_the_nearest_that_does_not(parameters, rules, note):
    space, declared = space_of(parameters, rules), space_of(parameters)
    assert space.note.endswith(note)
    assert bool(space.note) == bool(note)
    assert (space.domain.step == declared.domain.step).all()
    assert all(space.same_as(name, declared) for name in parameters)
    assert keeps(params_at(space, space.domain.start[None])[0], rules)


@pytest.mark.slow
def test_a_study_whose_start_was_moved_resumes_as_if_it_had_not_stopped(tmp_path):
    def run(path, most=None):
        with open_client(path) as client:
            parameters, rules = CASES["hyperbola"]
            study = client.create_study("s", parameters, budget=40, constraints=rules, seed=1)
            assert "x * y >= 4" in study.status().note
            return [trial.params for trial in spend(study, bowl, most)]

    assert run(tmp_path / "a.db", 15) + run(tmp_path / "a.db") == run(tmp_path / "b.db")


@pytest.mark.parametrize(
    ("parameters", "rules", "message"),
    [
        (named("ab", Float(0, 1)), ["a + b >= 3"], "can take keep 'a + b >= 3'"),
        (named("ab", Float(0, 1)), ["a <= b", "a >= 0.1", "b < a"], "can take keep 'a <= b' and 'b < a' together"),
        (named("ab", Int(start=0)), ["2*a + 4*b == 7"], "can take keep '2*a + 4*b == 7'"),
        (named("a", Float(0, 1, every=0.25)), ["0.3 <= a <= 0.4"], "keep '0.3 <= a' and 'a <= 0.4' together"),
        ({"a": Float(2, 2), "b": Float(0, 1)}, ["a * a <= 3"], "can take keep 'a * a <= 3'"),
        (named("xy", Float(0, 1)), ["x * y >= 4"], "'x * y >= 4'; if some do, give them as the start"),
    ],
)
def test_rules_that_nothing_keeps_are_refused(client, parameters, rules, message):
    with pytest.raises(InvalidInputError, match=r"^constraints: ") as error:
        client.create_study("s", parameters, budget=10, constraints=rules)
    assert str(error.value).endswith(message)
    assert client.create_study("s", parameters, budget=10)


def test_the_rule_that_params_break_is_named():
    space = space_of({"v": Float(0, 1, size=3), "k": Choice([4, 2]), "on": Bool()}, ["sum(v) == 1", "k + on < 5"])
    params = {"v": [0.7, 0.2, 0.1], "k": 4, "on": False}
    changes = {}, {"v": [0.7, 0.2, 0.1 + 1e-10]}, {"on": True}
    assert [space.broken_rule(params | change) for change in changes] == ["", "sum(v) == 1", "k + on < 5"]


def test_a_grid_or_a_condition_is_part_of_what_a_parameter_means():
    def same(ours, theirs):
        return space_of({"x": ours, "k": Int(0, 3)}).same_as("x", space_of({"x": theirs, "k": Int(0, 3)}))

    assert same(Int(0, 8), Int(0, 8, every=1))
    assert same(Int(0, 8, every=2), Int(0, 9, every=2))
    assert same(Bool(when={"k": [1, 2]}), Bool(when={"k": (2.0, 1)}))
    assert not same(Int(0, 8), Int(0, 8, every=2))
    assert not same(Int(0, 8, every=2), Float(0, 8, every=2))
    assert not same(Bool(when={"k": 1}), Bool(when={"k": 2}))


@pytest.mark.parametrize(
    ("method", "parameters", "constraints", "cause"),
    [
        ("spsa", named("x", Float(0, 1, every=0.1)), [], "'spsa' cannot honour `every`"),
        ("stein-newton", {"x": Float(0, 1, when={"on": True}), "on": Bool()}, [], "cannot honour `when`"),
        ("natural-gradient", named("x", Float(0, 1, every=0.1)), [], "'ridge' cannot honour `every`"),
        ("natural-gradient", named("x", Float(0, 1)), ["x <= 0.9"], "cannot keep rules"),
        ("2spsa", named("x", Float(0, 1)), ["x <= 0.9"], "cannot keep rules"),
        ("random", named("x", Float(0, 1)), ["late <= 0.9"], "'random' cannot keep limits"),
    ],
)
def test_a_method_refuses_what_it_cannot_honour(client, method, parameters, constraints, cause):
    options = {"estimator": "ridge"} if method == "natural-gradient" else {}
    with pytest.raises(InvalidInputError, match=f"{cause}.*'auto'"):
        client.create_study("s", parameters, budget=50, constraints=constraints, method=method, options=options)
