"""Parameters with rules, and a check of params that owes nothing to the product's own."""

import math
import re

from zonat_client import Bool, Choice, Float, Int
from zonat_client.parsing import parse_problem
from zonat_server.study.space import Space, pack

LOAD = " + ".join(f"{1 + 37 * at % 97} * f[{at}]" for at in range(30))
ROWS_AND_COLUMNS = [
    " + ".join(f"f[{across * i + along * j}]" for j in range(4)) + " == 1"
    for across, along in ((4, 1), (1, 4))
    for i in range(4)
]


def named(names, parameter):
    return dict.fromkeys(names, parameter)


CASES = {
    "shares": (named("v", Float(0, 1, size=10)), ["sum(v) == 1"]),
    "agents": (named("v", Int(0, 350, size=7)), ["sum(v) <= 350"]),
    "unbounded": (named("abcd", Int(low=0, start=8)), ["2*a + 4*b + 6*c + 8*d <= 80"]),
    "ordered": (named("x", Int(0, 12, size=3)), ["x[2] <= x[1] <= x[0]"]),
    "strictly ordered": (named("abcd", Int(0, 7)), ["a < b < c < d"]),
    "coins": (named("abc", Int(0, 20)), ["3*a + 5*b + 7*c == 100"]),
    "odd coins": (named("abc", Int(0, 40)), ["17*a + 23*b + 41*c == 1000"]),
    "far apart": (named("ab", Int(0, 900)), ["211*a + 223*b == 100000"]),
    "coarse and fine": ({"a": Int(0, 10), "b": Int(0, 5000)}, ["1000*a + b == 5500"]),
    "three of thirty": (named("f", Bool(size=30)), ["sum(f) == 3"]),
    "knapsack": (named("f", Bool(size=30)), [f"{LOAD} <= 400"]),
    "assignment": (named("f", Bool(size=16)), ROWS_AND_COLUMNS),
    "disc": (named("xy", Float(-5, 5)), ["x**2 + y**2 <= 1"]),
    "tiny disc": (named("xy", Float(-100, 100)), ["(x - 90)**2 + (y + 70)**2 <= 1e-4"]),
    "far disc": (named("xy", Float(start=0)), ["(x - 9000)**2 + y**2 <= 1"]),
    "whole disc": (named("xy", Int(-20, 20)), ["(x - 5)**2 + (y - 9)**2 <= 10"]),
    "hyperbola": (named("xy", Float(-10, 10)), ["x * y >= 4"]),
    "undefined": (named("xy", Float(-5, 5, start=-1)), ["x**0.5 + 1 / y <= 1"]),
    "strict": (named("xy", Float(0, 1)), ["x < y"]),
    "logs": (named("abc", Float(1e-3, 1e3, log=True)), ["a + b + c == 10", "a * b >= 1"]),
    "wide": (named("xy", Float(0, 1e9)), ["x + y == 1"]),
    "mixed": ({"n": Int(0, 10), "x": Float(0, 4), "on": Bool(), "y": Float(0, 9)}, ["x + 3*n == 9.5", "y <= 9 * on"]),
    "choices": (
        {"k": Choice([8, 1, 64, 2]), "n": Int(16, 512, every=16, log=True), "z": Float(3, 3), "free": Float(0, 1)},
        ["k * n * z <= 700", "n + k >= 100"],
    ),
    # Rounding is forgiven in these.
    "tenths": (named("v", Float(0, 1, every=0.1, size=3)), ["sum(v) <= 0.3"]),
    "opposite": (named("abc", Float(0, 1)), ["a + b + c <= 1", "a + b + c >= 1"]),
    "circle": (named("xy", Float(-5, 5)), ["x**2 + y**2 <= 1", "x**2 + y**2 >= 1"]),
    "one point": (named("xy", Float(0.1, 1)), ["x + 2*y <= 0.3"]),
}
FORGIVEN = ("tenths", "opposite", "circle", "one point")


def space_of(parameters, rules=()):
    return Space(parameters, parse_problem("minimize", rules, parameters))


def params_at(space, points):
    return [space.to_params(blob) for blob in pack(space.to_rows(points))]


def keeps(params, rules, forgiving=False):
    """As Python reads the rules."""
    for rule in rules:
        sides = (eval(side, {}, params) for side in re.split("[<>=]=", rule))
        if not (eval(rule, {}, params) or (("==" in rule or forgiving) and math.isclose(*sides, rel_tol=2e-12))):
            return False
    return True
