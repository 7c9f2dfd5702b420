"""From positions that break rules to positions nearby that keep them, the cheapest means first."""

import numpy as np

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.region import program, wholes
from zonat_server.optimizers.region.judge import Judge
from zonat_server.optimizers.region.reals import project

ENTRIES = 2**20  # of the largest arrays, which have one for each position, rule and coordinate
RETREATS = (1 / 64, 1 / 8, 1 / 3, 0.6, 0.9)  # shares of the way to the start, from which to try again
PROGRAMS, NODES = 2, 50  # for one call
NEIGHBOURS = 64


def repair(judge: Judge, targets: Array) -> Array:
    """The start must keep the rules."""
    start = judge.axes.start
    found, kept = attempt(judge, targets)
    for share in RETREATS:
        if kept.all():
            return found
        left = ~kept
        found[left], kept[left] = attempt(judge, start + (1 - share) * (judge.axes.clipped(targets[left]) - start))
    if not judge.formulas.curved.any():
        for row in np.flatnonzero(~kept)[:PROGRAMS]:
            if (solved := program.solve(judge, targets[row], ~judge.formulas.curved, NODES)[0]) is not None:
                (found[row],), (kept[row],) = _settle(judge, solved[None], solved[None])
    known = np.r_[start[None], found[kept][:NEIGHBOURS]]
    found[~kept] = known[((known**2).sum(1) - 2 * targets[~kept] @ known.T).argmin(1)]
    return found


def attempt(judge: Judge, targets: Array) -> tuple[Array, Mask]:
    """A local search from each target, and whether it ended where the rules hold."""
    rules, size = judge.formulas.reads.shape
    width = rules * max(size, rules, wholes.LARGEST_STENCIL // 4 if judge.axes.whole.any() else 0)
    count = max(1, ENTRIES // width)
    parts = [_attempt(judge, targets[at : at + count]) for at in range(0, len(targets), count)]
    return np.concatenate([found for found, _ in parts]), np.concatenate([kept for _, kept in parts])


def _attempt(judge: Judge, targets: Array) -> tuple[Array, Mask]:
    axes = judge.axes
    if not axes.whole.any():
        return _settle(judge, targets, targets)
    targets = targets + 1e-6 * _jitter(targets) * axes.whole * axes.units.spacing / axes.units.stretch(targets)
    flips_suffice = len(judge.equal) == 1 and (axes.whole & (axes.highest - axes.lowest == 1)).all()
    rounded = axes.rounded(targets if flips_suffice else project(judge, targets))
    found, kept = _settle(judge, wholes.descend(judge, rounded, targets, leaning=True), targets)
    if axes.real.any() and (left := ~kept).any():
        moved = wholes.descend(judge, found[left], targets[left], leaning=False)
        found[left], kept[left] = _settle(judge, moved, targets[left])
    for wide in (False, True):
        if not len(rows := np.flatnonzero(~kept)):
            break
        for landed in wholes.leaps(judge, found[rows], targets[rows], wide):
            if (trying := ~kept[rows] & ~np.isnan(landed[:, 0])).any():
                settled, held = _settle(judge, landed[trying], targets[rows[trying]])
                found[rows[trying][held]], kept[rows[trying]] = settled[held], held
    if kept.any() and not judge.equal.all():
        found[kept] = wholes.tighten(judge, found[kept], targets[kept])
    return found, kept


def _settle(judge: Judge, positions: Array, targets: Array) -> tuple[Array, Mask]:
    settled = project(judge, targets, positions)
    return settled, judge.hold(settled)


def _jitter(positions: Array) -> Array:
    """Numbers in [-1, 1) to break ties: a function of the row (SplitMix64's), so no coordinate is always favoured."""

    def mixed(bits: np.ndarray) -> np.ndarray:
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        return bits ^ bits >> np.uint64(31)

    salts = np.arange(1, positions.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (positions + 0.0).astype(np.float32).view(np.uint32).astype(np.uint64)  # blind to the last digits
    return mixed(mixed(bits + salts).sum(1, keepdims=True) + salts).view(np.int64) / 2.0**63
