"""Spall's first-order simultaneous perturbation: two queries an estimate."""

from collections.abc import Mapping
from typing import Any

from zonat_server.estimators.perturbation import spsa
from zonat_server.optimizers.approximation.design import Design, along_a_line, signs
from zonat_server.optimizers.approximation.search import Approximation
from zonat_server.optimizers.approximation.settings import FirstOrderSettings
from zonat_server.optimizers.domain import Domain

ROLES = ("plus", "minus")


class SpsaSettings(FirstOrderSettings):
    pass


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Approximation:
    return Approximation(Design(ROLES, along_a_line(ROLES, signs), spsa), SpsaSettings(**options), domain, budget)
