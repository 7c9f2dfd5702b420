"""The default method for continuous parameters: `natural-gradient` with the estimator `bayesian`."""

from collections.abc import Mapping
from typing import Any

from zonat_server.optimizers.base import Optimizer, Settings
from zonat_server.optimizers.bayesian.search import BayesianSearch
from zonat_server.optimizers.domain import Domain


class BayesianSettings(Settings):
    """There is nothing to tune."""


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Optimizer:
    BayesianSettings(**options)
    return BayesianSearch(domain, budget)
