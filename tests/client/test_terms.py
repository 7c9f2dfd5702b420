"""The grammar of goals and constraints, and what they come to in a run."""

import math

import pytest

from zonat_client import Bool, Choice, Float, Int, InvalidInputError, limits
from zonat_client.parsing import parse_problem, quoted

PARAMETERS = {
    "a": Float(-5, 5),
    "n": Int(0, 9),
    "v": Float(0, 1, size=3),
    "on": Bool(),
    "k": Choice([1, 2, 8]),
    "solver": Choice(["cg", "lu"]),
    "relax": Float(0, 2, when={"solver": "cg"}),
    "lambda": Float(0, 1),
    "größe (m)": Float(0, 9),
}
PARAMS = {"a": -2.0, "n": 3, "v": [0.5, 0.25, 0.75], "on": True, "k": 8, "lambda": 0.5, "größe (m)": 7.0}
OUTPUTS = {"value": 1.5, "cost": 10.0, "late": 0.25, "wait": 3.0, "p95 (ms)": 40.0, "eval.loss": 2.0, "zero": 0.0}


def parsed(goal="minimize", *constraints):
    return parse_problem(goal, constraints, PARAMETERS)


def refusal(goal, *constraints):
    with pytest.raises(InvalidInputError) as error:
        parsed(goal, *constraints)
    return str(error.value)


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("", 1.5),
        ("  ", 1.5),
        ("mean(cost)", 10),
        ("cost + 40 * late - 1", 19),
        ("-(cost - late * 4) / 2", -4.5),
        ("cost\n + 1_000 + 1e1 + .5", 1020.5),
        ("mean(cost / wait**2)", 10 / 9),
        ("prob(wait > 2) + 2 * prob(wait > 3) + 4 * prob(1 < wait <= n)", 5),
        ("cost * n - a**2 + 2**-1", 26.5),
        ("cost / k / 2", 0.625),
        ("cost + sum(v) + 10 * mean(v) + 100 * v[2]", 91.5),
        ("cost + on + k", 19),
        ("`p95 (ms)` + eval.loss + lambda + `größe (m)`", 49.5),
    ],
)
def test_a_term_has_the_value_that_it_reads_as(term, value):
    assert parsed(f"minimize {term}").measure(PARAMS, OUTPUTS).values[0] == pytest.approx(value)


def test_the_direction_may_be_spelt_either_way():
    assert [parsed(goal).maximize for goal in ("minimize", " Maximise cost", "maximize(cost)")] == [False, True, True]


def test_constraints_on_parameters_are_rules_and_the_others_limits():
    problem = parsed("minimize cost", "0.1 <= late < 0.2", "sum(v) == 1", "wait >= n + 2", "a * n > -6", " n<=3 ")
    assert [limit.text for limit in problem.limits] == ["0.1 <= late", "late < 0.2", "wait >= n + 2"]
    assert [limit.bound for limit in problem.limits] == [0.1, 0.2, 2]
    assert problem.outputs == ("cost", "late", "wait")
    assert problem.measure(PARAMS, OUTPUTS).excesses == pytest.approx([-0.15, 0.05, 2])
    assert [(rule.text, rule.excess.linear, rule.holds(PARAMS, {})) for rule in problem.rules] == [
        ("sum(v) == 1", True, False),
        ("a * n > -6", False, False),
        ("n<=3", True, True),
    ]


@pytest.mark.parametrize("term", ["mean(cost / zero)", "cost + a**0.5", "mean(cost**400)", "prob(cost > a**0.5)"])
def test_a_term_with_no_real_value_in_a_run_is_nan(term):
    assert math.isnan(parsed(f"minimize {term}").measure(PARAMS, OUTPUTS).values[0])


@pytest.mark.parametrize("name", ["cost", "p95 (ms)", "eval.loss", "2nd", "a-b", "class", "sum", "x·y", "e\u0301"])
def test_a_quoted_name_is_read_back(name):
    assert parsed(f"minimize {quoted(name)}").outputs == (name,)


@pytest.mark.parametrize(
    ("text", "cause", "place"),
    [
        ("late <= 5%", "as in 0.05", "%"),
        ("a^2 <= 1", "write a power as **", "^2"),
        ("a + n = 1", "write an equality as ==", "= 1"),
        ("a != 1", "compare with", "1"),
        ("  a + n", "a comparison", "a + n"),
        ("a <= (1", "never closed", "(1"),
        ("`größe (m)` + sqrt(a) <= 1", "no function 'sqrt'", "sqrt"),
        ("a + v <= 1", "write sum(v), or one of v[0] to v[2]", "v <="),
        ("v[3] <= 1", "v[0] to v[2]", "v[3]"),
        ("v[-1] <= 1", "v[0] to v[2]", "v[-1]"),
        ("a[0] <= 1", "not a vector", "a[0]"),
        ("1 + w[0] <= 1", "'w' is not a parameter", "w[0]"),
        ("sum(a) <= 1", "has a size", "a)"),
        ("a + solver <= 1", "not numbers", "solver"),
        ("a + relax <= 1", "has a `when`", "relax"),
        ("cost * late <= 1", "only be weighted and added", "late"),
        ("1 / cost <= 1", "only be weighted and added", "cost"),
        ("late == 0", "only parameters, not 'late'", "late"),
        ("a * n == 1", "must be linear", "a * n"),
        ("2**a <= 1", "an exponent must be a number", "a <="),
        ("a / (1 - 1) <= 1", "no finite value", "1 - 1"),
        ("a <= 1e999", "too large", "1e999"),
        ("1e308 * a <= -1e308 * a", "too large", "1e308 * a <="),
        ("a - a <= 1", "names no parameter and no output", "a - a"),
        ("prob(a > 1) <= 0.5", "needs an output", "a > 1"),
        ("prob(wait) <= 0.5", "a comparison", "wait"),
        ("mean(cost, late) <= 1", "one argument", "mean"),
        ("`late <= 1", "no partner", "`late"),
        ("a <= 1 and n <= 2", "invalid syntax", "and"),
        (f"{'a + ' * 50}$ <= 1", "no meaning here", "$"),
    ],
)
def test_a_fault_is_named_and_pointed_at(text, cause, place):
    first, line, caret = refusal("minimize", text).split("\n")
    assert first.startswith("constraints: ")
    assert cause in first
    assert line[caret.index("^") :].startswith(place)


def test_a_fault_in_the_goal_is_pointed_at_within_the_whole_text():
    assert refusal("minimize  cost +* 2").split("\n")[1:] == ["  minimize  cost +* 2", f"  {' ' * 16}^"]
    assert "must start with 'minimize' or 'maximize'" in refusal("minimizer")
    assert "names no output" in refusal("minimize 3")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (" " * limits.TERM_LENGTH + "a", limits.TERM_LENGTH),
        ("a" + "+a" * limits.TERM_OPERATORS, limits.TERM_OPERATORS),
        ("(" * 21 + "a" + ")" * 21, limits.TERM_NESTING),
        ("-" * 2400 + "a", limits.TERM_NESTING),
        ("a" + "**1" * 1000, limits.TERM_NESTING),
    ],
    ids=["length", "operators", "brackets", "signs", "powers"],
)
def test_a_term_past_a_limit_is_refused_with_that_limit(text, limit):
    assert f"limit of {limit}" in refusal("minimize", f"{text} <= 1")


def test_terms_at_the_limits_are_read():
    long, deep = "a" + "+a" * (limits.TERM_OPERATORS - 1), "1 + a * (" * 20 + "a" + ")" * 20
    excesses = [rule.excess.of({"a": 1.0}, {}) for rule in parsed("minimize", f"{long} <= 0", f"{deep} <= 0").rules]
    assert excesses == [limits.TERM_OPERATORS, 21]
    texts = [f"out{at} <= 1" for at in range(limits.OUTPUT_LIMITS + 1)]
    assert len(parsed("minimize", *texts[1:]).limits) == limits.OUTPUT_LIMITS
    assert f"limit of {limits.OUTPUT_LIMITS}" in refusal("minimize", *texts)


@pytest.mark.parametrize(
    "text",
    [
        "open('ran', 'w')",
        "open(1)",
        "(a).real",
        "[a][0]",
        "(lambda: 1)()",
        "a if on else n",
        "9**9**9**9",
        "1j",
        "0x10",
    ],
)
def test_python_is_not_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert refusal(f"minimize cost + {text}").startswith("goal: ")
    assert not list(tmp_path.iterdir())
