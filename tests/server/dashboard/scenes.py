"""Studies for the page to show."""

import re
from html import unescape

import numpy as np

from zonat_client import Best, Bool, Choice, Float, Int
from zonat_client.records import GoalEstimate

MARKUP = '<img src=x onerror="alert(1)"></td></pre>$x_{$&amp;{{7*7}}'
PLANE = {"x": Float(-5, 5), "y": Float(-5, 5)}
EVERY_KIND = {
    f"name {MARKUP}": Float(1e-9, 1e-3, log=True),
    "taps": Int(1, 20),
    "flags": Bool(size=2),
    "solver": Choice([f"choice {MARKUP}", 2.5, 3, "", "cg", "gmres", "direct"]),
    "fixed": Float(2, 2),
}


def bowl(params, seed):
    return (params["x"] - 1) ** 2 + (params["y"] + 2) ** 2 + np.random.default_rng(seed).normal(0, 0.3)


def run(study, fun, count, batch=10, worker="node"):
    """`fun` gives a value, or the text of a failure."""
    while count and (trials := study.ask(min(batch, count), worker=worker)):
        results = [(trial, fun(trial.params, trial.seed)) for trial in trials]
        study.tell_many((trial, value) for trial, value in results if not isinstance(value, str))
        for trial, value in results:
            if isinstance(value, str):
                study.fail(trial, value)
        count -= len(trials)


def text(html):
    """As a reader sees it."""
    return " ".join(unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", "", html, flags=re.S)).split())


def charts(html):
    """How many have something drawn in them, apart from the slices."""
    return re.sub('<div id="slices">.*?(?=<div id="tracks">|</section>)', "", html, flags=re.S).count(
        'preserveAspectRatio="none"><path'
    )


def front_of(points, goals=("minimize cost", "maximize service", "minimize cvar(wait, 0.9)", "minimize waste")):
    """Answers with `x` at each of `points`, in which the first goal rises with it and the second too."""

    def answer(x):
        values = (100 + 10 * x, 1 - 0.5 / (1 + x), (x - 2) ** 2, 1e-9 * x)
        found = tuple(GoalEstimate(goal, v, (v - v / 50, v + v / 50)) for goal, v in zip(goals, values, strict=False))
        return Best({"x": x, "y": -x}, values[0], found[0].interval, 50, goals=found, front_size=len(points))

    return list(map(answer, points))
