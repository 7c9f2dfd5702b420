"""Studies for the page to show."""

import re
from html import unescape

import numpy as np

from zonat_client import Bool, Choice, Float, Int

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
