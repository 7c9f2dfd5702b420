"""Natural-gradient search where some parameters are switches, choices or integers."""

from collections.abc import Mapping
from typing import Any

from zonat_server.optimizers.base import Optimizer, Settings, UnsuitableError
from zonat_server.optimizers.discrete.mixed import MixedSearch
from zonat_server.optimizers.domain import Domain


class DefaultSettings(Settings):
    estimator: str = "bayesian"


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Optimizer[Any]:
    if DefaultSettings(**options).estimator != "bayesian":
        raise UnsuitableError('on this space, use estimator = "bayesian"')
    return MixedSearch(domain, budget)
