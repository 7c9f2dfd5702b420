"""The past results that the method still learns from."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from zonat_server.estimators.bayesian_ridge import Indices
from zonat_server.optimizers.base import OUTSIDE, Integers, Results
from zonat_server.optimizers.domain import Array
from zonat_server.optimizers.projection import FARTHEST

VALUE_SCALE = 2.0**-4  # so that sums and differences of the largest floats are finite


@dataclass(frozen=True)
class Archive:
    """In order of arrival."""

    points: Array
    values: Array  # times VALUE_SCALE; NaN where the run failed
    links: Integers  # an antithetic pair shares one above OUTSIDE; runs of one centre share one below it
    inflation: Array  # above 1 for an outlier

    @classmethod
    def empty(cls, size: int) -> "Archive":
        return cls(np.empty((0, size)), np.empty(0), np.empty(0, np.int64), np.empty(0))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Indices | NDArray[np.bool_]) -> "Archive":
        return Archive(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def centres(self) -> NDArray[np.bool_]:
        return self.links < OUTSIDE

    @property
    def failed(self) -> NDArray[np.bool_]:
        return np.isnan(self.values)

    def inflated(self, rows: Indices, factors: Array) -> "Archive":
        inflation = self.inflation.copy()
        inflation[rows] = factors
        return replace(self, inflation=inflation)

    def extended(self, results: Results) -> "Archive":
        """A centre's memo starts with a positive number that it shares with its repeat."""
        links = [
            OUTSIDE - int(memo[0]) if role == "centre" else group
            for group, role, memo in zip(results.groups, results.roles, results.memos, strict=True)
        ]
        archive = Archive(
            np.concatenate([self.points, results.points]),
            np.concatenate([self.values, results.values * VALUE_SCALE]),
            np.concatenate([self.links, np.array(links, np.int64)]),
            np.concatenate([self.inflation, np.ones(len(results))]),
        )
        # An imported point beyond the search's reach tells nothing, and may overflow.
        return archive[np.abs(archive.points).max(1) <= FARTHEST]

    def pairs(self) -> tuple[Indices, Indices]:
        """The rows of the linked results that are both here. No row is in two pairs."""
        order = np.argsort(self.links, kind="stable")
        links = self.links[order]
        linked = (links[1:] == links[:-1]) & (links[1:] != OUTSIDE)
        linked[1:] &= ~linked[:-1]
        return order[:-1][linked], order[1:][linked]
