"""Moves of whole coordinates that mend what rounding broke, judged on the rules' tangents."""

from functools import lru_cache

import numpy as np

from zonat_server.arrays import Array, Integers, Mask, distinct
from zonat_server.optimizers.region.judge import ROUNDING, Judge

ROUNDS = 24
WIDEST_STENCIL, LARGEST_STENCIL, FIRST_SHELL = 32, 2500, 130  # coordinates; offsets; those tried first
MOST_COMPUTED = 1000  # offsets times coordinates
TRIES = 4


class Tangents:
    """The rules around some positions. With `leaning`, the reals are counted on to help as far as their bounds let."""

    def __init__(self, judge: Judge, positions: Array, leaning: bool = False) -> None:
        axes, self.judge, self.positions = judge.axes, judge, positions
        self.values, self.levels = axes.units.to_values(positions), axes.levels(positions)
        excesses, sizes = judge.formulas.measure(self.values)
        self.slopes = judge.formulas.slopes(self.values)
        gradients = self.slopes * axes.units.stretch(positions)[:, None]
        lengths = np.sqrt(np.einsum("nkm,nkm->nk", gradients, gradients))
        self.weights = np.where(lengths > 0, 1 / lengths, 1)
        noise = 2 * ROUNDING * sizes + np.where(judge.whole, 0, judge.tolerances(sizes)) + 1e-9 * judge.insets
        touching = judge.strict & (judge.insets == 0)
        # The excess must not rise by more than `above`, nor fall by more than `below`.
        self.above = np.where(touching, -noise - 1e-9 * lengths, noise) - excesses - judge.insets
        self.below = np.where(judge.equal, noise + excesses, np.inf)
        if leaning and axes.real.any():
            slopes, ends = self.slopes[:, :, axes.real], axes.units.to_values(np.array([axes.lower, axes.upper]))
            down, up = (np.where(slopes, slopes * (end - self.values)[:, None, axes.real], 0) for end in ends)
            self.above = self.above - np.minimum(down, up).sum(2)
            self.below = self.below + np.maximum(down, up).sum(2)
        self.sides = (self.above < 0) * 1.0 - (self.below < 0)

    def violations(self, changes: Array) -> Array:
        """(n, c), in steps, after each of c changes (n, k, c) of the excesses."""
        beyond = changes - self.above[..., None]
        if self.judge.equal.any():
            beyond = np.maximum(beyond, -changes - self.below[..., None])
        return np.einsum("nkc,nk->nc", np.maximum(beyond, 0), self.weights)

    def moves(self, strides: Array, targets: Array) -> tuple[Array, Array, Array]:
        """For each coordinate alone: where it lands, how it changes the excesses, and the squared distance."""
        axes = self.judge.axes
        moved = axes.placed(self.levels + strides, self.positions)
        changes = self.slopes * (axes.units.to_values(moved) - self.values)[:, None]
        return moved, changes, (moved - self.positions) * (moved + self.positions - 2 * targets)

    def in_turn(self, changes: Array, keys: Array) -> tuple[Integers, Array]:
        """The moves in the order of their keys, and the violation as one after another is made."""
        order = np.argsort(keys, axis=1)[:, : max(1, np.isfinite(keys).sum(1).max())]
        return order, self.violations(np.cumsum(np.take_along_axis(changes, order[:, None], axis=2), axis=2))


def _chosen(order: Integers, wanted: Mask, size: int) -> Mask:
    """The coordinates in `order` up to the first that is not wanted."""
    chosen = np.zeros((len(order), size), bool)
    np.put_along_axis(chosen, order, np.logical_and.accumulate(wanted, axis=1), axis=1)
    return chosen


def descend(judge: Judge, positions: Array, targets: Array, leaning: bool) -> Array:
    """Make the moves that mend most for their distance. Where none helps, the broken rules count for more."""
    axes, positions, rows = judge.axes, positions.copy(), np.arange(len(positions))
    emphasis = np.ones((len(rows), len(judge.equal)))
    for turn in range(ROUNDS):
        here = Tangents(judge, positions[rows], leaning)
        if not here.sides.any():
            break
        here.weights = here.weights * emphasis[rows]
        before = here.violations(np.zeros((*here.above.shape, 1)))
        pulls = np.einsum("nk,nkm->nm", here.sides * here.weights, here.slopes) * axes.units.spacing
        strides = -np.sign(pulls)
        if turn % 2:  # one coordinate may have to make up for a much coarser one
            strides *= np.maximum(np.floor(np.nan_to_num(before / np.abs(pulls), posinf=0)), 1)
        moved, changes, costs = here.moves(strides, targets[rows])
        gains = before - here.violations(changes)
        keys = np.where(gains > 1e-9 * before, costs / gains, np.inf)
        order, after = here.in_turn(changes, keys)
        undiminished = -np.diff(after, prepend=before) >= 0.999 * np.take_along_axis(gains, order, axis=1)
        chosen = _chosen(order, undiminished & np.isfinite(np.take_along_axis(keys, order, axis=1)), axes.size)
        positions[rows] = np.where(chosen, moved, here.positions)
        stuck = ~chosen.any(1)
        emphasis[rows[stuck]] += here.sides[stuck] != 0
        left = after[np.arange(len(rows)), np.maximum(chosen.sum(1) - 1, 0)]
        going = np.where(stuck, (len(judge.equal) > 1) & pulls.any(1), (left > 0) | judge.formulas.curved.any())
        if not len(rows := rows[going & (before[:, 0] > 0) & np.isfinite(before[:, 0])]):
            break
    return positions


def tighten(judge: Judge, positions: Array, targets: Array) -> Array:
    """Of positions that keep the rules, move back towards the targets the coordinates that need not have left."""
    axes, positions, rows = judge.axes, positions.copy(), np.arange(len(positions))
    for _ in range(ROUNDS // 3):
        here = Tangents(judge, positions[rows])
        moved, changes, costs = here.moves(np.sign(targets[rows] - here.positions), targets[rows])
        keys = np.where((costs < 0) & (here.violations(changes) == 0), costs, np.inf)
        if np.isinf(keys).all():
            break
        order, after = here.in_turn(changes, keys)
        wanted = (after == 0) & np.isfinite(np.take_along_axis(keys, order, axis=1))
        if judge.formulas.curved.any():
            wanted[:, 1:] = False
        moved = np.where(_chosen(order, wanted, axes.size), moved, here.positions)
        going = wanted[:, 0] & judge.hold(moved)
        if not len(rows := rows[going]):
            break
        positions[rows] = moved[going]
    return positions


@lru_cache(WIDEST_STENCIL)
def _stencil(size: int) -> Array:
    """Whole offsets, the shortest first."""
    units = np.r_[np.eye(size), -np.eye(size)]
    shells = [units]
    while len(shells) < 30 and sum(map(len, shells)) + len(shells[-1]) < LARGEST_STENCIL // 2:
        grown = (shells[-1][:, None] + units).reshape(-1, size)
        shells.append(distinct(grown[np.abs(grown).sum(1) > len(shells)]))
    return np.concatenate(shells)[:LARGEST_STENCIL]


def leaps(judge: Judge, positions: Array, targets: Array, wide: bool) -> Array:
    """(TRIES, n, m): the nearest moves of several coordinates at once that seem to mend all, as 3a + 5b == 100 needs.

    NaN where there are no more.
    """
    axes, here = judge.axes, Tangents(judge, positions, leaning=True)
    columns = np.flatnonzero(axes.whole)
    columns = columns[np.linspace(0, len(columns) - 1, min(len(columns), WIDEST_STENCIL)).astype(int)]
    offsets = _stencil(len(columns))[: None if wide else FIRST_SHELL]
    if judge.formulas.curved.any() or axes.tables:  # tangents would mislead, so compute fewer in full
        offsets = offsets[: MOST_COMPUTED // axes.size + 2]
        changes, distances = _computed(here, columns, offsets, targets)
        rows, hits = np.nonzero(here.violations(changes) == 0)
        distances = distances[rows, hits]
    else:
        rows, hits = np.nonzero(here.violations((here.slopes * axes.units.spacing)[:, :, columns] @ offsets.T) == 0)
        widths = (axes.units.spacing / axes.units.stretch(positions))[:, columns]
        distances = (2 * (positions - targets)[:, columns] * widths @ offsets.T + widths**2 @ offsets.T**2)[rows, hits]
    levels = here.levels[:, columns][rows] + offsets[hits]
    inside = ((axes.lowest[columns] <= levels) & (levels <= axes.highest[columns])).all(1)
    rows, levels, distances = rows[inside], levels[inside], distances[inside]
    order = np.lexsort((distances, rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    best, ranks = order[ranks < TRIES], ranks[ranks < TRIES]
    landed = here.levels[rows[best]]
    landed[:, columns] = levels[best]
    found = np.full((TRIES, *positions.shape), np.nan)
    found[ranks, rows[best]] = axes.placed(landed, positions[rows[best]])
    return found


def _computed(here: Tangents, columns: Integers, offsets: Array, targets: Array) -> tuple[Array, Array]:
    """How each offset changes the excesses, (n, k, c), and the squared distance that it leaves, (n, c)."""
    axes, measure = here.judge.axes, here.judge.formulas.measure
    levels, positions = (np.repeat(each, len(offsets), axis=0) for each in (here.levels, here.positions))
    levels[:, columns] += np.tile(offsets, (len(targets), 1))
    landed = axes.placed(levels, positions)
    excesses = measure(axes.units.to_values(landed))[0].reshape(len(targets), len(offsets), -1)
    distances = ((landed.reshape(len(targets), len(offsets), -1) - targets[:, None]) ** 2).sum(2)
    return excesses.transpose(0, 2, 1) - measure(here.values)[0][..., None], distances
