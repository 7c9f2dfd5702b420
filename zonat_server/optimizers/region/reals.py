"""Moving positions onto the rules as if their coordinates were real: Gauss-Newton steps, each to a polytope."""

import numpy as np

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.region.judge import Judge
from zonat_server.optimizers.region.polytope import nearest

HAIR = 1e-13  # how far inside an inequality to aim, as a share of the numbers that go into it
OVERSHOOT = 0.002  # of a curved rule's excess: aiming at its edge would approach that from outside for ever
SLACK = 0.02  # of the distance moved: a step that lands further inside is taken back
WIDEST_LOG_STEP = 3.0
STRAIGHT_ROUNDS, CURVED_ROUNDS, PATIENCE = 4, 60, 4


def project(judge: Judge, targets: Array, wholes: Array | None = None) -> Array:
    """Positions near the targets that keep the rules, or come close.

    With `wholes`, the whole coordinates stay as they are there. Without, they move as reals do.
    """
    axes, relaxed = judge.axes, wholes is None
    moving = np.ones(axes.size, bool) if relaxed else axes.real
    judged = np.ones(len(judge.equal), bool) if relaxed else ~judge.whole
    current: Array = axes.clipped(targets) if wholes is None else np.where(moving, axes.clipped(targets), wholes)
    if not judged.any():
        return current
    found, nearest_kept = current.copy(), np.full(len(targets), np.inf)
    rows, anchors, previous = np.arange(len(targets)), targets, current
    pushed: Mask = np.zeros((len(rows), len(judge.equal)), bool)
    least, idle = np.full(len(rows), np.inf), np.zeros(len(rows))
    for turn in range(STRAIGHT_ROUNDS if judge.straight else CURVED_ROUNDS):
        values = axes.units.to_values(current, rounding=not relaxed)
        excesses, sizes = judge.formulas.measure(values)
        if relaxed:
            excesses = excesses + judge.insets
            broken = np.where(judge.equal, np.abs(excesses), excesses) > 1e-9 * sizes
        else:
            broken = judge.broken(excesses, sizes) & judged
        kept, defined = broken.sum(1) == 0, np.isinf(excesses).sum(1) == 0
        distances = np.linalg.norm((current - targets[rows])[:, moving], axis=1)
        better = np.where(kept, distances < nearest_kept[rows], np.isinf(nearest_kept[rows]) & defined)
        found[rows[better]] = current[better]
        nearest_kept[rows[better & kept]] = distances[better & kept]
        if kept.all() and (judge.straight or not turn):
            break

        gradients = judge.gradients(current, values)[:, :, moving]
        lengths = np.sqrt(np.einsum("nkm,nkm->nk", gradients, gradients))
        usable = (lengths > 0) & np.isfinite(lengths) & np.isfinite(excesses)
        slack = np.where(pushed & usable, -excesses / lengths, 0).max(1)
        shortfall = np.where(broken, np.abs(excesses), 0).sum(1)
        idle = np.where((shortfall < 0.9 * least) | (kept & better), 0, idle + 1)
        least = np.where(kept, np.inf, np.minimum(least, shortfall))
        going = np.where(kept, better & (slack > SLACK * distances), idle < PATIENCE)
        if turn:
            going &= (current != previous).any(1)
            anchors = np.where((kept | ~defined)[:, None], anchors, current)
        if not going.any():
            break

        digits = np.abs(current) + np.abs(axes.box.origin) / axes.box.step + 1
        aims = HAIR * (sizes + np.einsum("nkm,nm->nk", np.abs(gradients), digits[:, moving]))
        if not judge.straight:
            aims += OVERSHOOT * np.maximum(excesses, 0) * ~judge.flat
        offsets = np.where(usable, (excesses + aims * ~judge.equal) / lengths, 0)[going]
        normals = np.where(usable[..., None], gradients / lengths[..., None], 0)[going]
        rows, defined, least, idle = rows[going], defined[going], least[going], idle[going]
        anchors, previous, current = anchors[going], previous[going], current[going]
        stepped, pushed = _step(judge, current, anchors, normals, offsets, moving)
        # A step that left the place where the rules have values is halved.
        valid = defined[:, None]
        previous, current = np.where(valid, current, previous), np.where(valid, stepped, (previous + current) / 2)
    return found


def _step(
    judge: Judge, current: Array, anchors: Array, normals: Array, offsets: Array, moving: Mask
) -> tuple[Array, Mask]:
    axes, here = judge.axes, current[:, moving]
    lower, upper = axes.lower[moving], axes.upper[moving]
    down, up = lower - here, upper - here
    moves, pushed = nearest(anchors[:, moving] - here, normals, offsets, judge.equal, down, up)
    if (logs := (axes.box.step * axes.box.log)[moving]).any():
        moves *= np.minimum(1, WIDEST_LOG_STEP / np.abs(moves * logs).max(1, keepdims=True))
    stepped = current.copy()
    stepped[:, moving] = np.where(moves <= down, lower, np.where(moves >= up, upper, here + moves))
    return axes.clipped(np.where(np.isfinite(stepped), stepped, current)), pushed
