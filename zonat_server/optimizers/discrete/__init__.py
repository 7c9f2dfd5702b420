"""Natural-gradient search where some parameters are switches, choices or integers.

`field` searches large spaces of switches and choices, `mixed` all others, and `published` has the estimators by name.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from zonat_server.optimizers.base import Optimizer, Settings, UnsuitableError
from zonat_server.optimizers.discrete.embedding import count_levels, is_small
from zonat_server.optimizers.domain import Domain, Kind

MOST_LITERALS = 4000  # values of all switches and choices together
WIDEST_MIXED = 1500  # numbers and switches, and the values of all choices


class DefaultSettings(Settings):
    estimator: Literal["bayesian"] = "bayesian"


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Optimizer[Any]:
    """Each method's module is imported when it is needed: the compiler behind the fields is slow to load."""
    levels, budget = count_levels(domain), max(budget, 1)
    unordered = (domain.kinds == Kind.CATEGORICAL) | (levels == 2)
    if options.get("estimator", "bayesian") != "bayesian":
        from zonat_server.optimizers.discrete.published import FieldDescent, FieldSettings

        if not unordered.all():
            raise UnsuitableError(
                f"estimator {options['estimator']!r} needs parameters that are all real, or all switches and choices; "
                "for integers or a mixture, use the default estimator, 'bayesian'"
            )
        _check_size(levels.sum(), MOST_LITERALS, "values of switches and choices")
        return FieldDescent(FieldSettings(**options), domain, budget)

    DefaultSettings(**options)
    if unordered.all() and not is_small(levels):
        from zonat_server.optimizers.discrete.field import FieldSearch

        _check_size(levels.sum(), MOST_LITERALS, "values of switches and choices")
        return FieldSearch(domain, budget)

    from zonat_server.optimizers.discrete.mixed import MixedSearch

    width = np.where(unordered & (levels > 2), levels, 1).sum()
    _check_size(width, WIDEST_MIXED, "numbers, switches and values of choices")
    return MixedSearch(domain, budget)


def _check_size(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise UnsuitableError(
            f"the space has {count:.0f} {what} in all, past the limit of {limit}; fix some, or use method 'random'"
        )
