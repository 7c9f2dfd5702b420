"""Choosing a front by the volume that it dominates, equation (23). Each row of `costs` is a point; less is better.

That volume is the mean, over rays from the reference point, of the K-th power of the depth to which the front reaches
along each (Deng and Zhang, 2019). So one table serves any number K of goals.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Integers

RAYS = 512
MARGIN = 0.15  # of the front's span, by which the reference point lies behind its worst end
STEEPEST = 0.04  # the least gain in one goal, for a unit lost in the others, that extends the front
A_TIE = 0.01  # the same, within it: a model sets equal costs a little apart
RESOLVED = 1.5  # standard errors, below which a span is not believed
FAR_BEHIND = 10.0  # standard errors in one goal, which less than one in the others does not make up for
SWEEPS = 2


@cache
def rays(goals: int) -> Array:
    """Unit vectors with positive elements, spread evenly by a lattice."""
    steps = (np.arange(RAYS) + 0.5)[:, None]
    if goals == 2:
        return np.c_[np.cos(angles := steps / RAYS * np.pi / 2), np.sin(angles)]
    normals = special.ndtri(0.5 + steps * np.sqrt([2, 3, 5, 7][:goals]) % 1 / 2)
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


@dataclass(frozen=True)
class Frame:
    """Where a front lies, and so the unit of each goal."""

    ideal: Array
    spans: Array

    @classmethod
    def of(cls, costs: Array, errors: Array) -> tuple["Frame", Integers]:
        """Also the points at its ends. `errors` has a typical standard error for each goal."""
        proper = undominated(costs)
        # Where a goal is flat, its model's errors would pass for a long trade-off, which would hide the real one.
        gaps, least = costs[proper, None] - costs[proper], costs[proper] <= costs.min(0) + errors
        beaten = (least @ least.T) & (gaps > -errors).all(2) & (gaps / FAR_BEHIND > errors).any(2)
        proper = proper[~beaten.any(1)]
        for _ in range(2):
            scaled = costs[proper] / np.maximum(np.ptp(costs[proper], axis=0), RESOLVED * errors)
            proper = proper[_worthwhile(scaled, STEEPEST)]
        ends = proper[np.r_[costs[proper].argmin(0), costs[proper].argmax(0)]]
        return cls(costs[ends].min(0), np.maximum(np.ptp(costs[ends], axis=0), RESOLVED * errors)), ends

    def scaled(self, costs: Array) -> Array:
        return np.clip((costs - self.ideal) / self.spans, -1e6, 1e6)

    def depths(self, costs: Array, directions: Array) -> Array:
        """A column for each direction."""
        room = 1 + MARGIN - self.scaled(costs)
        return np.minimum.reduce([np.outer(each, 1 / along) for each, along in zip(room.T, directions.T, strict=True)])

    def chosen(self, costs: Array, count: int, more: int = 0) -> Integers:
        """Up to `count` points that together dominate the most; then up to `more` that would add the most."""
        kept = _worthwhile(self.scaled(costs), A_TIE)
        volumes = (self.depths(costs[kept], rays(costs.shape[1])).clip(0) ** costs.shape[1]).astype(np.float32)
        picks = _extended(volumes, [int(volumes.sum(1).argmax())], count)
        for at in list(range(len(picks))) * SWEEPS:
            others = volumes[picks[:at] + picks[at + 1 :]].max(0, initial=0)
            picks[at] = int(np.maximum(volumes, others).sum(1).argmax())
        return kept[_extended(volumes, list(dict.fromkeys(picks)), count + more)]

    def knee(self, costs: Array) -> int:
        """Where a gain in one goal begins to cost more in the others: the point nearest to the ideal."""
        return int((self.scaled(costs).clip(0) ** 2).sum(1).argmin())


def _worthwhile(scaled: Array, least_gain: float) -> Integers:
    return undominated(scaled + least_gain * scaled.sum(1, keepdims=True))


def _extended(volumes: Array, picks: list[int], count: int) -> list[int]:
    reached = volumes[picks].max(0)
    while len(picks) < count and (gains := np.maximum(volumes - reached, 0).sum(1)).any():
        picks.append(int(gains.argmax()))
        reached = np.maximum(reached, volumes[picks[-1]])
    return picks


def undominated(costs: Array) -> Integers:
    as_good, better = np.ones((len(costs),) * 2, bool), np.zeros((len(costs),) * 2, bool)
    for column in costs.T:
        as_good &= column[:, None] <= column
        better |= column[:, None] < column
    return np.flatnonzero(~np.any(as_good & better, axis=0))
