"""Spreading positions over a region that draws from the box seldom hit: a hit-and-run walk."""

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.region.judge import Judge
from zonat_server.optimizers.region.reals import project

SWEEPS, MOST_STEPS, WORK = 8, 160, 2**23  # steps for each coordinate; in all; entries of gradients in all
TAKEN = 0.5  # the share of steps that should stay within curved rules
UNBOUNDED = 2.5  # times the reach, from the start


def walk(judge: Judge, positions: Array, rng: np.random.Generator, reach: float) -> Array:
    """From positions that keep the rules. Whole coordinates move as reals do."""
    axes, (count, size) = judge.axes, positions.shape
    lower = np.where(np.isinf(axes.box.lower), np.minimum(positions, axes.start - UNBOUNDED * reach), axes.lower)
    upper = np.where(np.isinf(axes.box.upper), np.maximum(positions, axes.start + UNBOUNDED * reach), axes.upper)
    level, stride = judge.equal | judge.flat, 0.3
    walls = ~level & ~judge.formulas.curved & ~judge.formulas.reads[:, axes.box.log].any(1)  # those that are planes
    values = axes.units.to_values(positions, rounding=False)
    excesses = judge.formulas.measure(values)[0]
    for step in range(min(SWEEPS * size + 16, MOST_STEPS, WORK // (count * judge.formulas.reads.size))):
        gradients = judge.gradients(positions, values)
        direction = _direction(gradients[:, level], min(level.sum() + 1 + step % 2 * ~level.all(), size), rng)
        rates = np.hstack([direction, -direction, np.einsum("nkm,nm->nk", gradients[:, walls], direction)])
        ends = np.maximum(np.hstack([upper - positions, positions - lower, -excesses[:, walls]]), 0) / rates
        back, forth = np.where(rates < 0, ends, -np.inf).max(1), np.where(rates > 0, ends, np.inf).min(1)
        lengths = back + (forth - back) * rng.random(count)
        if not judge.straight:  # the chord's ends are unknown, so try a step that is as likely either way
            lengths = stride * (forth - back) * rng.uniform(-1, 1, count)
        lengths = np.where((back <= lengths) & (lengths <= forth) & np.isfinite(lengths), lengths, 0)
        moved = axes.clipped(positions + lengths[:, None] * direction)
        if level.any() and not judge.straight and step % 4 == 3:
            moved = project(judge, moved)
        new_values = axes.units.to_values(moved, rounding=False)
        new_excesses, sizes = judge.formulas.measure(new_values)
        taken = np.where(level, np.isinf(new_excesses), new_excesses > 1e-9 * sizes).sum(1) == 0
        stride = min(stride * np.exp(4 * (taken.mean() - TAKEN)), 0.5)
        positions, values, excesses = (
            np.where(taken[:, None], new, old)
            for new, old in ((moved, positions), (new_values, values), (new_excesses, excesses))
        )
    return positions


def _direction(normals: Array, width: int, rng: np.random.Generator) -> Array:
    """At random, along `width` coordinates and at right angles to the normals. Few coordinates leave more room."""
    count, rules, size = normals.shape
    keys = rng.random((count, size))
    chosen = keys <= np.partition(keys, width - 1, axis=1)[:, [width - 1]]
    direction = rng.standard_normal((count, size)) * chosen
    if not rules:
        return direction
    normals = normals * chosen[:, None]
    normals = np.nan_to_num(normals / np.linalg.norm(normals, axis=2, keepdims=True))
    coupling = normals @ normals.transpose(0, 2, 1) + 1e-12 * np.eye(rules)
    direction -= (np.linalg.solve(coupling, normals @ direction[..., None]) * normals).sum(1)
    return np.where(np.abs(direction) > 1e-9, direction, 0)
