"""Natural-gradient descent on a Gaussian, with a regression estimator by name (Malagò and Matteucci)."""

from collections.abc import Mapping
from math import log
from typing import Any

from zonat_server.optimizers.base import UnsuitableError
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.natural_gradient.family import DiagonalGaussian, FullGaussian
from zonat_server.optimizers.natural_gradient.search import NaturalGradient
from zonat_server.optimizers.natural_gradient.settings import NaturalGradientSettings

FULL_BY_DEFAULT = 20  # parameters
LARGEST_FULL = 200
LARGEST_WINDOW = 500  # points
LARGEST_DESIGN = 20_000_000  # points times statistics


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> NaturalGradient:
    settings, size = NaturalGradientSettings(**options), domain.size
    full = settings.family == "full" or (settings.family is None and size <= FULL_BY_DEFAULT)
    if full and size > LARGEST_FULL:
        raise UnsuitableError(f"family 'full' takes at most {LARGEST_FULL} parameters, not {size}; use 'diagonal'")
    statistics = size * (size + 3) // 2 if full else 2 * size
    most = max(4, LARGEST_DESIGN // statistics)
    if settings.batch and settings.batch > most:
        raise UnsuitableError(f"option 'batch' can be at most {most} with this family and {size} parameters")
    batch = 8 + 2 * int(2 * log(size))
    enough = min(2 * statistics + batch, LARGEST_WINDOW, most)  # for a regression to be well determined
    if settings.plain:
        batch = max(batch, min(enough, budget // 20))
    window = 0 if settings.plain or settings.averages_moments else enough
    family = FullGaussian if full else DiagonalGaussian
    return NaturalGradient(settings, domain, family, settings.batch or batch, window)
