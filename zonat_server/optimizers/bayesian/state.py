"""All that the method has learnt, and the sizes that it derives from the problem."""

from dataclasses import dataclass

import numpy as np

from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.bayesian.archive import Archive
from zonat_server.optimizers.bayesian.values import Scale
from zonat_server.optimizers.domain import Array

FULL_UP_TO = 40  # parameters; past it, only products along the mean's last moves are terms of their own
MOVES = 6
MOST_ANCHORS = 130
ROWS = 2000


@dataclass(frozen=True)
class Sizes:
    full: bool  # every product of two coordinates is a term
    terms: int  # of the quadratic
    anchors: int
    pairs: int  # in a batch
    least_rows: int  # in a fit, if that many are near
    most_rows: int  # in the archive

    @classmethod
    def of(cls, size: int, budget: int) -> "Sizes":
        full = size <= FULL_UP_TO
        span = size if full else MOVES
        terms = 2 + 2 * size + span * (span + 1) // 2
        anchors = min(MOST_ANCHORS, 2 * terms + 12) if full else 0
        pairs = max(1, min(round(0.4 * size + 0.4), round(budget / 200)))
        # Rows are cheap when there are few parameters, and needed when there are many.
        most_rows = max(ROWS, 4 * ROWS // size, min(40 * size, 2 * ROWS), 4 * terms + 30)
        return cls(full, terms, anchors, pairs, 3 * terms + 30, most_rows)


@dataclass(frozen=True)
class Estimate:
    """A point and its value, in the archive's terms."""

    point: Array
    value: float
    error: float


@dataclass(frozen=True)
class Belief:
    """What the last fit found, and so where the next one starts."""

    scale: Scale
    variances: Array
    knee: float
    value: float  # at the mean, in the archive's terms
    gradient: Array  # in the scale's units and standardized coordinates
    hessian: Array
    rows: int
    noise_share: float  # of a typical run's departure from the model
    answer: Estimate


@dataclass(frozen=True)
class State:
    gaussian: Gaussian
    archive: Archive
    moves: Array  # the mean's last few, newest first
    belief: Belief | None = None
    retired: float = 0.0  # useful results that have left the archive, and live on in the averaged answer
    spent: int = 0
    newest: int = 0  # `spent` when the newest trial with a result was proposed
    refreshed: int = 0  # `spent` when `newest` last rose
    restarts: int = 0
    champion: Estimate | None = None  # the best answer before the last restart

    @classmethod
    def around(cls, gaussian: Gaussian) -> "State":
        size = len(gaussian.mean)
        return cls(gaussian, Archive.empty(size), np.empty((0, size)))
