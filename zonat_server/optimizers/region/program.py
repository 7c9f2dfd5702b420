"""The linear rules as a mixed-integer program: slow, but it misses nothing."""

import numpy as np
from scipy import sparse

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.region.judge import Judge

STRICT_MARGIN = 1e-5  # ten times the solver's tolerance
INFEASIBLE = 2  # its status


def solve(judge: Judge, target: Array, rules: Mask, nodes: int) -> tuple[Array | None, bool]:
    """A position near the target that keeps these rules to the solver's tolerance; whether there is surely none.

    The search is cut short by nodes, not by time, so that it repeats.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp  # slow to load, and seldom needed

    axes, units, size = judge.axes, judge.axes.units, judge.axes.size
    base = axes.rounded(target[None])
    values, stretch = units.to_values(base)[0], units.stretch(base)[0]
    # The variables: each coordinate's move, in levels or in steps; the size of each move; a flag for each choice.
    scale = np.where(units.whole, units.spacing, stretch)
    low = np.where(axes.box.log, np.maximum(units.low, 0), units.low)
    ends = (np.array([low, units.high]) - values) / scale
    ends = np.where(units.whole, np.round(ends), ends)
    flags = sum(map(len, axes.tables.values()))
    eye, no_flags = sparse.eye_array(size), sparse.csr_array((size, flags))
    slopes = judge.formulas.direct[rules] * scale
    norms = np.abs(slopes).max(1)
    norms[norms == 0] = 1
    excesses = judge.formulas.measure(values[None])[0][0] + judge.insets
    room = -excesses[rules] / norms - STRICT_MARGIN * (judge.strict & (judge.insets == 0))[rules]
    rows = sparse.hstack([sparse.csr_array(slopes / norms[:, None]), sparse.csr_array((len(room), size + flags))])
    constraints = [
        LinearConstraint(rows, np.where(judge.equal[rules], room, -np.inf), room),
        LinearConstraint(sparse.block_array([[eye, eye, no_flags], [-eye, eye, no_flags]]), 0),
    ]
    first = 2 * size
    for at, table in axes.tables.items():
        ties = np.zeros((2, 2 * size + flags))
        ties[0, at], ties[:, first : first + len(table)] = -1, [(table - values[at]) / scale[at], np.ones(len(table))]
        constraints.append(LinearConstraint(sparse.csr_array(ties), [0, 1], [0, 1]))
        first += len(table)
    costs = scale / stretch
    result = milp(
        np.r_[np.zeros(size), costs / costs.max(), np.zeros(flags)],
        integrality=np.r_[units.whole, np.zeros(size), np.ones(flags)],
        bounds=Bounds(np.r_[ends[0], np.zeros(size + flags)], np.r_[ends[1], np.full(size + flags, np.inf)]),
        constraints=constraints,
        options={"node_limit": nodes, "mip_rel_gap": 0.5},
    )
    if result.x is None:
        return None, result.status == INFEASIBLE
    moved = values + scale * result.x[:size]
    moved = np.where(axes.box.log, np.maximum(moved, np.maximum(low, 1e-9 * values * (low == 0))), moved)
    return axes.rounded(units.to_points(moved[None]))[0], False
