import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.sparse import coo_array

from zonat_client import ConflictError, Float, InvalidInputError, NoAnswerError
from zonat_client.parsing import parse_problem
from zonat_server import minimize
from zonat_server.array_constraints import ArrayConstraints
from zonat_server.array_objective import ArrayFunction, ArrayObjective

BOX = [(-5, 5)] * 2


def bowl(x, seed):
    return np.sum((x - 2) ** 2) + np.random.default_rng(seed).normal(0, 0.1)


@pytest.mark.parametrize("form", [np.array, coo_array])
def test_a_linear_constraint_keeps_its_exact_numbers(form):
    rows = np.array([[1 / 3, -1, 0], [-1.5e-300, 21.0, -11.0], [0.1, 0.1, 0.1], [0, 0, 0], [1, 2, 3]])
    given = LinearConstraint(form(rows), [-np.inf, -0.1 - 0.2, 1, -1, -np.inf], [2 / 3, 7, 1, 1, np.inf])
    texts, _ = ArrayConstraints(given, 3).stated([0, 0, 0])
    rules = parse_problem("minimize", texts, {"x": Float(-5, 5, size=3)}).rules
    assert [(rule.relation, rule.bound) for rule in rules] == [("<=", 2 / 3), ("<=", -0.1 - 0.2), ("<=", 7), ("==", 1)]
    for rule, row, sign in zip(rules, rows[[0, 1, 1, 2]], [1, -1, 1, 1], strict=True):
        assert {part.index: sign * weight for part, weight in rule.excess.parts} == {
            i: w for i, w in enumerate(row) if w
        }


def test_functions_become_outputs_with_limits():
    given = [
        {"type": "ineq", "fun": lambda x, most, *, seed: most - x[0] + seed, "args": (4,)},
        "x[0] <= 3",
        NonlinearConstraint(lambda x: np.negative(x, out=x), -np.inf, 1),
        NonlinearConstraint(lambda x: x, [0, -np.inf], [1, np.inf]),
    ]
    texts, measured = ArrayConstraints(given, 2).stated([0.0, 0.0])
    assert "; ".join(texts) == (
        "x[0] <= 3; constraint_0 >= 0.0; constraint_2_0 <= 1.0; constraint_2_1 <= 1.0; 0.0 <= constraint_3_0 <= 1.0"
    )
    outputs = ArrayObjective(ArrayFunction.of("fun", sum), measured)({"x": [1.0, 2.0]}, 100)
    assert (outputs["value"], [*outputs.values()][1:]) == (3, [103, -1, -2, 1, 2])


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        ({"type": "eq", "fun": sum}, "equality.*LinearConstraint"),
        (NonlinearConstraint(abs, [0, 1], 1), "equality"),
        (NonlinearConstraint(sum, 0, 1, keep_feasible=True), "keep_feasible"),
        (NonlinearConstraint(sum, 2, 1), r"lb \(2\) to ub \(1\)"),
        (NonlinearConstraint(lambda x: x[7], 0, 1), "failed at x0.*IndexError"),
        ({"type": "less", "fun": sum}, "type must be"),
        ({"type": "ineq"}, "must be a function"),
        (LinearConstraint([1, 2, 3], 0, 1), "3 columns"),
        (LinearConstraint([1, np.nan], 0, 1), "finite"),
        (LinearConstraint([0, 0], 1, 2), "all zeros"),
        (sum, "must be a LinearConstraint"),
    ],
)
def test_what_cannot_be_honoured_is_refused(constraint, cause):
    with pytest.raises(InvalidInputError, match=rf"constraints\[0\].*{cause}"):
        minimize(bowl, [0, 0], constraints=constraint)


def test_the_answer_meets_a_rule_and_a_noisy_limit():
    seen = []

    def noisy(x, seed):
        return x[0] + np.random.default_rng(seed + 1).normal(0, 0.1)

    given = [LinearConstraint([0, 1], ub=0.5, keep_feasible=True), NonlinearConstraint(noisy, -np.inf, 1)]
    result = minimize(
        lambda x, seed: seen.append(x[1]) or bowl(x, seed), [-2, 3], BOX, budget=120, seed=1, constraints=given
    )
    assert max(seen) <= 0.5
    assert result.success
    assert 0.6 < result.x[0] <= 1
    assert result.x[1] > 0.2
    assert result.limits[0].value == pytest.approx(result.x[0], abs=0.15)


def test_an_answer_that_is_not_feasible_is_no_success():
    def outputs(x):
        return {"cost": x[0], "late": 1 + x[0] ** 2}

    result = minimize(outputs, [2], BOX[:1], budget=30, seed=1, goal="minimize cost", constraints="late <= 0.5")
    assert (result.success, result.status, result.feasible) == (False, 2, False)
    assert "feasible" in result.message.partition(".")[0]
    assert result.outputs["cost"].value == pytest.approx(result.fun)


def test_a_function_that_gives_too_few_values_is_named():
    with pytest.raises(NoAnswerError, match=r"constraints\[0\] must return 3 numbers"):
        minimize(bowl, [0, 0], constraints=NonlinearConstraint(abs, 0, [1, 1, 1]))


def test_resuming_covers_the_constraints(tmp_path):
    calls = []

    def room(x, most):
        calls.append(1)
        return most - x[0]

    def call(budget, most=1, scale=1, high=9):
        given = [
            {"type": "ineq", "fun": room, "args": [most]},
            NonlinearConstraint(lambda x: scale * x[1], -np.inf, high),
        ]
        return minimize(bowl, [0, 0], BOX, budget=budget, seed=1, db=tmp_path / "z.db", constraints=given)

    assert [call(6).nfev, call(8).nfev] == [6, 8]
    calls.clear()
    for change, cause in (
        ({"most": 2}, r"constraints\[0\]'s argument 1 has changed"),
        ({"scale": 2}, r"constraints\[1\]'s variable scale has changed"),
        ({"high": 8}, "constraint_1 <= 8"),
    ):
        with pytest.raises(ConflictError, match=cause):
            call(10, **change)


def test_a_dict_may_hold_texts_and_tables():
    result = minimize(lambda x: {"value": x[0], "status": "ok", "queue": {"mean": 2}}, [0.0], budget=4, method="random")
    assert (result.nfailed, list(result.outputs)) == (0, ["queue.mean", "value"])
