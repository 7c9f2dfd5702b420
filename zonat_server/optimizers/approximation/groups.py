"""Putting groups of queries back together from results that arrive one by one, in any order."""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.estimators.stein import Queries
from zonat_server.optimizers.base import OUTSIDE, Results

MOST_WAITING = 4096  # results; past this, the oldest groups are given up
LARGEST_VALUE = 1e100  # so that squares stay finite


@dataclass(frozen=True)
class Waiting:
    """Results whose groups are not complete."""

    groups: Integers
    values: Array
    memos: Array

    @classmethod
    def none(cls, size: int) -> "Waiting":
        return cls(np.empty(0, np.int64), np.empty(0), np.empty((0, 2 + 3 * size)))


@dataclass(frozen=True)
class Groups:
    """Groups whose every query has an outcome. A failed query is NaN."""

    iterations: Array  # when each was proposed
    origins: Array  # the iterate at that time
    queries: Queries

    def __len__(self) -> int:
        return len(self.iterations)

    def select(self, rows: np.ndarray) -> "Groups":
        queries = Queries(self.queries.offsets[rows], self.queries.widths[rows], self.queries.values[rows])
        return Groups(self.iterations[rows], self.origins[rows], queries)


def write_memos(iteration: int, origin: Array, widths: Array, offsets: Array) -> Array:
    """Each trial carries its place in the group and how it was made, so the state need not remember proposals."""
    groups, queries, size = offsets.shape
    shared = np.tile(np.concatenate([[iteration], origin, widths]), (groups * queries, 1))
    return np.column_stack([np.arange(groups * queries) % queries, shared, offsets.reshape(-1, size)])


def collect(waiting: Waiting, results: Results, queries: int) -> tuple[Groups, Waiting]:
    own = np.flatnonzero(results.groups != OUTSIDE)
    groups = np.concatenate([waiting.groups, results.groups[own]])
    values = np.concatenate([waiting.values, np.clip(results.values[own], -LARGEST_VALUE, LARGEST_VALUE)])
    memos = np.vstack([waiting.memos, *(results.memos[row] for row in own)])
    order = np.lexsort((memos[:, 0], groups))
    counts = np.unique(groups, return_counts=True)[1]
    complete = np.repeat(counts == queries, counts)
    done, rest = order[complete].reshape(-1, queries), order[~complete][-MOST_WAITING:]
    origins, widths, offsets = np.split(memos[done, 2:], 3, axis=2)
    closed = Groups(memos[done[:, 0], 1], origins[:, 0], Queries(offsets, widths[:, 0], values[done]))
    return closed, Waiting(groups[rest], values[rest], memos[rest])
