"""Why a value departs from the fitted surface: the sources of error, each with a variance that the evidence sets."""

from enum import IntEnum

import numpy as np

from zonat_server.estimators.bayesian_basis import Group, squared_radii
from zonat_server.estimators.bayesian_ridge import Patterns
from zonat_server.optimizers.bayesian.archive import Archive
from zonat_server.optimizers.domain import Array


class Source(IntEnum):
    """Repeats of a centre differ by noise only. That is what tells noise from ripples."""

    NOISE = 0
    SEED_NOISE = 1  # the part that a pair shares, where the simulator honours seeds
    GROWING_NOISE = 2  # in proportion to the value's rise over the centre's
    GROWING_SEED_NOISE = 3
    RIPPLES = 4  # too fine for the kernel
    GROWING_RIPPLES = 5
    EVEN_MISFIT = 6  # products that are not among the terms
    ODD_MISFIT = 7
    KERNEL = 8  # what the anchors miss; the variance is the kernel's own


NOISES = [Source.NOISE, Source.SEED_NOISE]
GROWING = [Source.GROWING_NOISE, Source.GROWING_SEED_NOISE, Source.GROWING_RIPPLES]

# One vector holds the sources' variances, and after them those of the groups of coefficients.
SLOTS = np.array([Source.KERNEL if group is Group.KERNEL else len(Source) + group for group in Group])


def first_variances(size: int, kernel: bool) -> Array:
    variances = np.full(SLOTS.max() + 1, 0.003)
    variances[[Source.NOISE, Source.GROWING_NOISE]] = 0.03, 0.01
    variances[SLOTS] = 1 / size, 1 / size, 0.1 / size, 0.1 / size**2, 0.003 / size, 0.01 * kernel
    return variances


def error_variance(variances: Array, radii: Array | float, rises: Array | float) -> Array:
    """Roughly, of runs at these squared radii and this far above the centre, leaving out what a seed shares."""
    return (
        variances[[Source.NOISE, Source.RIPPLES]].sum()
        + variances[[Source.GROWING_NOISE, Source.GROWING_RIPPLES]].sum() * rises**2
        + variances[Source.EVEN_MISFIT] * radii**2
        + variances[[Source.ODD_MISFIT, Source.KERNEL]].sum() * radii**3
    )


def patterns(rows: Archive, rises: Array, missed: Array, missed_in_pairs: Array) -> Patterns:
    """Each source's variance in each row, and its covariance in each pair."""
    first, second = rows.pairs()
    same_point = 1.0 * rows.centres[first]
    same_seed = 1 - same_point
    ones, radii, both = np.ones(len(rows)), squared_radii(rows.points), rises[first] * rises[second]
    inner = np.einsum("ij,ij->i", rows.points[first], rows.points[second]) / rows.points.shape[1]
    table = {
        Source.NOISE: (ones, 0 * both),
        Source.SEED_NOISE: (ones, same_seed),
        Source.GROWING_NOISE: (rises**2, 0 * both),
        Source.GROWING_SEED_NOISE: (rises**2, both * same_seed),
        Source.RIPPLES: (ones, same_point),
        Source.GROWING_RIPPLES: (rises**2, both * same_point),
        Source.EVEN_MISFIT: (radii**2, inner**2),
        Source.ODD_MISFIT: (radii**3, inner**3),
        Source.KERNEL: (missed, missed_in_pairs),
    }
    diagonal, cross = zip(*(table[source] for source in Source), strict=True)
    return Patterns(np.array(diagonal), np.array(cross), first, second)
