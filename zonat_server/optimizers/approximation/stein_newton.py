"""Zhu's Newton method on Gaussian perturbations."""

from collections.abc import Mapping
from typing import Any, Literal

from zonat_server.estimators import stein
from zonat_server.optimizers.approximation.design import LARGEST_NEWTON_SIZE, Design, along_a_line, require_size
from zonat_server.optimizers.approximation.search import Approximation
from zonat_server.optimizers.approximation.settings import NewtonSettings
from zonat_server.optimizers.domain import Domain

LARGEST_REGRESSION_SIZE = 40  # the state holds (d^2 / 2)^2 numbers
ESTIMATORS = {
    "one-point": (("plus",), stein.one_point),
    "forward": (("plus", "centre"), stein.forward),
    "antithetic": (("plus", "minus"), stein.antithetic),
    "central": (("plus", "minus", "centre"), stein.central),
    "regression": (("plus", "minus", "centre"), stein.central),
}


class SteinSettings(NewtonSettings):
    estimator: Literal["central", "antithetic", "forward", "one-point", "regression"] = "central"


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Approximation:
    settings = SteinSettings(**options)
    require_size(domain, LARGEST_NEWTON_SIZE, "method 'stein-newton'", "'spsa' or 'auto'")
    if regressed := settings.estimator == "regression":
        require_size(domain, LARGEST_REGRESSION_SIZE, "estimator 'regression'", "'central'")
    roles, estimate = ESTIMATORS[settings.estimator]
    draw = along_a_line(roles, lambda rng, shape: rng.standard_normal(shape))
    return Approximation(Design(roles, draw, estimate, regressed=regressed), settings, domain, budget)
