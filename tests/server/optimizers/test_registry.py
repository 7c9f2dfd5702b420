import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from zonat_server.estimators.regression import ESTIMATORS
from zonat_server.optimizers.base import UnsuitableError
from zonat_server.optimizers.domain import Domain, Kind
from zonat_server.optimizers.registry import APPROXIMATIONS, NATURAL_GRADIENT_ESTIMATORS, build, resolve


def box(size):
    return Domain.box(np.full(size, -3.0), np.full(size, 3.0))


@pytest.mark.parametrize(
    ("method", "options", "size", "message"),
    [
        ("cma", {}, 2, "unknown method 'cma'; use one of: auto, natural-gradient, stein-newton"),
        ("auto", {"estimator": "central"}, 2, "'estimator'.*'central'.*bayesian, vanilla"),
        ("auto", {"estimator": ["ridge"]}, 2, "'estimator'.*bayesian, vanilla"),
        ("auto", {"colour": 1}, 2, "has no option 'colour'"),
        ("stein-newton", {"estimator": "ridge"}, 2, "'estimator'.*'ridge'.*'central', 'antithetic'"),
        ("stein-newton", {"gain": 1}, 2, r"no option 'gain' \(it takes a, a_decay, .*w_decay\)"),
        ("spsa", {"w": 1}, 2, r"no option 'w' \(it takes a, .*stability\)"),
        ("random", {"batch": 3}, 2, r"no option 'batch' \(it takes none\)"),
        ("2spsa", {"a": -1}, 2, "'a' of method '2spsa' is -1: .*greater than 0"),
        ("2spsa", {"c": float("nan")}, 2, "'c'.*finite"),
        ("2rdsa", {"estimates": 2.5}, 2, "'estimates'.*integer"),
        ("auto", {"estimator": "dual", "penalty": 1}, 2, "'penalty' is only for the estimators ridge"),
        ("auto", {"estimator": "shrinkage", "penalty": 2}, 2, "'penalty' must be between 0 and 1"),
        ("auto", {"estimator": "ridge", "rate": 0.1}, 2, "'rate' needs update = 'plain'"),
        ("auto", {"estimator": "ridge", "family": "full"}, 500, "at most 200 parameters.*'diagonal'"),
        ("auto", {"estimator": "ridge", "family": "full", "batch": 4000}, 200, "'batch' can be at most 985"),
        ("stein-newton", {}, 5000, "at most 1000 parameters.*'spsa'"),
        ("stein-newton", {"estimator": "regression"}, 100, "at most 40 parameters.*'central'"),
        ("spsa", {"estimates": 1000}, 10_000, "'estimates' can be at most 250"),
        ("finite-difference-newton", {}, 39, "needs 1561 evaluations.*raise the budget"),
        ("finite-difference-newton", {}, 41, "at most 40 parameters.*'stein-newton'"),
    ],
)
def test_a_refusal_names_the_cause_and_what_would_work(method, options, size, message):
    with pytest.raises(UnsuitableError, match=message):
        build(method, options, box(size), 1000)


@pytest.mark.parametrize("method", APPROXIMATIONS)
def test_perturbation_methods_refuse_whole_numbers(method):
    domain = replace(box(2), kinds=np.array([Kind.REAL, Kind.INTEGER], np.int8))
    with pytest.raises(UnsuitableError, match=r"real parameters only.*'auto'"):
        build(method, {}, domain, 1000)


def test_names():
    assert (resolve("auto"), resolve("spsa")) == ("natural-gradient", "spsa")
    assert set(NATURAL_GRADIENT_ESTIMATORS) == {"bayesian", *ESTIMATORS}


def test_scikit_learn_is_loaded_only_when_it_is_needed():
    script = """
import sys, numpy as np
from tests.server.optimizers.driver import drive
from zonat_server.optimizers.registry import Domain, build
for method, options in ("random", {}), ("stein-newton", {}), ("auto", {"estimator": "ridge"}):
    drive(build(method, options, Domain.box(-np.ones(2), np.ones(2)), 40), lambda x, seed: x.sum(), 40)
sys.exit("sklearn" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
