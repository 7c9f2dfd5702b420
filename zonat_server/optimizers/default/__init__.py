"""The default method: one search, with the model and the family of distributions that suit the space."""

from collections.abc import Mapping
from typing import Any

from zonat_server.optimizers.base import Settings
from zonat_server.optimizers.default.embedding import is_small
from zonat_server.optimizers.default.proposals.candidates import CandidateFamily
from zonat_server.optimizers.default.proposals.chart import Chart
from zonat_server.optimizers.default.proposals.gaussian import GaussianFamily
from zonat_server.optimizers.default.proposals.relay import WIDEST, RelayFamily
from zonat_server.optimizers.default.proposals.trade import TradeFamily
from zonat_server.optimizers.default.search import Search
from zonat_server.optimizers.domain import Domain


class DefaultSettings(Settings):
    """There is nothing to tune."""


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Search:
    DefaultSettings(**options)
    budget = max(budget, 1)
    if domain.terms:
        return Search(TradeFamily(domain, budget, domain.terms))
    if domain.continuous and (size := Chart(domain).size):
        family = GaussianFamily(domain, budget)
        return Search(RelayFamily(family) if size == domain.size <= WIDEST else family)
    if domain.unordered.all() and not is_small(domain.levels):
        from zonat_server.optimizers.default.proposals.field import FieldFamily  # its compiler is slow to load

        return Search(FieldFamily(domain, budget))
    return Search(CandidateFamily(domain, budget))
