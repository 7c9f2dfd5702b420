"""Runs across the space, once in a study.

A penalty that is added to the cost leaves its slopes as they are, so no local search can tell that it is inside one.
"""

from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, distinct
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.random_search import latin_hypercube

NONE_TO_SPARE, EARLY_LOOK, LONGEST_LOOK = 50, 100, 24  # budgets; runs
REACH = 2.0  # steps, where no bounds say where the space ends
SPREAD = 0.5  # of a look's variance, from which an imported point counts as one of its own


class Look(NamedTuple):
    after: int = 0  # trials
    runs: int = 0
    after_imports: int = 0  # trials, in which to follow their lead first

    @classmethod
    def of(cls, domain: Domain, budget: int) -> "Look":
        """Far runs spoil a young model. So it waits in a short study, and under limits, whose fits discount no run."""
        if budget < min(10 * (domain.size + 1), NONE_TO_SPARE):
            return cls()
        after = 1 if budget >= EARLY_LOOK else budget // (2 if domain.continuous else 4)
        after = max(after, budget // 8 * bool(domain.limits))
        return cls(after, min(round(budget / 8), LONGEST_LOOK), max(after, min(budget, EARLY_LOOK) // 2))


def sights(domain: Domain, seed: int) -> Array:
    """A study's look runs the first of these, and more of them if its budget is raised."""
    return latin_hypercube(domain, LONGEST_LOOK, np.random.default_rng([LONGEST_LOOK, seed]), REACH)


def widely_spread(domain: Domain, imported: Array) -> int:
    """How many of these points do a look's work. Earlier runs often huddle, or vary one parameter at a time."""
    if not len(points := distinct(imported)):
        return 0
    variances = sights(domain, 0).var(0) + 1e-12
    return int((np.minimum((points - np.median(points, 0)) ** 2 / variances, 2).mean(1) > SPREAD).sum())
