"""The nearest point of a polytope, for many polytopes at once, by Newton's method on the dual."""

import numpy as np

from zonat_server.arrays import Array, Mask

MOST_STEPS = 100
RIDGE = 1e-12  # keeps the multipliers finite where rules repeat or contradict each other


def nearest(
    targets: Array, normals: Array, offsets: Array, equal: Mask, lower: Array, upper: Array
) -> tuple[Array, Mask]:
    """For each row, the u within the bounds and nearest its target that has normals @ u + offsets <= 0, or == 0.

    The normals (n, k, m) have length 1. Where there is no such u, it is one that comes close. Also gives the rules
    that pushed. With multipliers y, u = clip(target - y @ normals), and the dual's gradient is the residual.
    """
    found, pushed = np.empty_like(targets), np.zeros(offsets.shape, bool)
    rows, loose, multipliers = np.arange(len(targets)), targets, np.zeros(offsets.shape)
    scales = np.abs(targets).max(1) + np.where(equal, np.abs(offsets), np.maximum(offsets, 0)).max(1)
    previous, blocked = targets, np.ones(len(rows), bool)
    for _ in range(min(20 + 2 * len(equal), MOST_STEPS)):
        found[rows] = points = np.minimum(np.maximum(loose, lower), upper)
        pushed[rows] = multipliers > 0
        residuals = offsets + np.einsum("nkm,nm->nk", normals, points)
        noise = 1e-14 * (scales + np.abs(points).max(1) + np.abs(multipliers).max(1))[:, None]
        held = equal | (multipliers > 0)
        wrong = np.where(held, np.abs(residuals), residuals) > noise
        going = wrong.any(1) & (blocked | (np.abs(points - previous) > noise).any(1))
        if not going.any():
            break
        previous, active = points, held | wrong
        if not going.all():
            rows, loose, multipliers, normals, offsets, lower, upper, scales, previous, active, residuals = (
                each[going]
                for each in (
                    rows,
                    loose,
                    multipliers,
                    normals,
                    offsets,
                    lower,
                    upper,
                    scales,
                    points,
                    active,
                    residuals,
                )
            )
        free = (lower <= loose) & (loose <= upper)
        direction = _direction(normals, free, residuals, active, ~equal & (multipliers == 0))
        drift = np.einsum("nk,nkm->nm", direction, normals)
        length = _best_length(loose, drift, lower, upper, (direction * residuals).sum(1), (direction**2).sum(1))
        room = np.where(~equal & (direction < 0), multipliers / -direction, np.inf)
        blocked = room.min(1) <= length
        length = np.minimum(length, room.min(1))[:, None]
        multipliers = np.where(room <= length, 0, multipliers + length * direction)
        loose = loose - length * drift
    return found, pushed


def _direction(normals: Array, free: Mask, residuals: Array, active: Mask, at_zero: Mask) -> Array:
    """Newton's, for the active multipliers but those that it would take below 0."""
    if active.shape[1] == 1:
        return np.sign(residuals) * np.sqrt(np.abs(residuals))  # the search along it is exact, so any length will do
    rows, order = np.arange(len(active))[:, None], np.argsort(~active, axis=1, kind="stable")
    chosen = rows, order[:, : active.sum(1).max()]
    normals, residuals, taken, at_zero = (
        normals[chosen] * free[:, None],
        residuals[chosen],
        active[chosen],
        at_zero[chosen],
    )
    coupling, ridge = normals @ normals.transpose(0, 2, 1), RIDGE * np.eye(taken.shape[1])
    solved, again = np.zeros(taken.shape), np.ones(len(taken), bool)
    while again.any():
        kept = taken[again]
        system = coupling[again] * (kept[:, None] & kept[:, :, None]) + ridge
        solved[again] = np.linalg.solve(system, (residuals[again] * kept)[..., None])[..., 0]
        leaving = taken & at_zero & (solved < 0)
        taken, again[:] = taken & ~leaving, leaving.any(1)
    direction = np.zeros(active.shape)
    direction[chosen] = solved
    return direction


def _best_length(loose: Array, drift: Array, lower: Array, upper: Array, rise: Array, squares: Array) -> Array:
    """Where the dual stops rising. Its slope falls by drift^2 for each coordinate, while that is within its bounds."""
    moving = np.where(drift == 0, 1, drift)
    to_lower, to_upper = (loose - lower) / moving, (loose - upper) / moving
    times = np.hstack([np.zeros((len(rise), 1)), np.minimum(to_lower, to_upper), np.maximum(to_lower, to_upper)])
    changes = np.hstack([np.zeros((len(rise), 1)), drift**2, -(drift**2)])
    rows, order = np.arange(len(rise)), np.argsort(times, axis=1)
    times, rates = np.maximum(times[rows[:, None], order], 0), np.cumsum(changes[rows[:, None], order], axis=1)
    rates = np.maximum(rates, 0) + RIDGE * squares[:, None]
    fallen = np.hstack([np.zeros((len(rise), 1)), np.cumsum(rates[:, :-1] * np.diff(times), axis=1)])
    last = rows, np.maximum((fallen < rise[:, None]).sum(1) - 1, 0)
    return np.where(rise > 0, times[last] + (rise - fallen[last]) / rates[last], 0)
