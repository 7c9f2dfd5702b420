"""The allowed position nearest the start. Nothing here depends on a clock or on a study's seed, so it repeats."""

import numpy as np

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.region import program
from zonat_server.optimizers.region.judge import Judge
from zonat_server.optimizers.region.polytope import nearest
from zonat_server.optimizers.region.reals import project
from zonat_server.optimizers.region.repair import attempt

NODES = 5000
SEARCHES, DRAWS, WORK = 8, 256, 2**16  # rounds of so many local searches, but of at most so many slopes
MOST_SIFTED, LARGEST_POLISHED = 30, 100  # rules; real coordinates


class NoRoomError(Exception):
    """No position was found that keeps these `rules` together. If `certain`, there is none."""

    def __init__(self, rules: Mask, certain: bool) -> None:
        self.rules, self.certain = rules, certain


def flat_rules(judge: Judge, position: Array) -> Mask:
    """The inequalities that leave no room: they are at their edge here, and no direction leads inside them all."""
    axes, positions = judge.axes, position[None]
    values = axes.units.to_values(positions)
    (excesses,), (sizes,) = judge.formulas.measure(values)
    gradients = judge.gradients(positions, values)[0]
    lengths = np.linalg.norm(gradients, axis=1)
    edge = ~judge.equal & (excesses >= -1e-11 * sizes - 1e-12 * lengths) & (lengths > 0)
    if not (edge & ~judge.whole).any():
        return np.zeros(len(edge), bool)
    normals = np.nan_to_num(gradients / lengths[:, None]) * (edge | judge.equal)[:, None]
    down, up = np.where(positions > axes.lower + 1e-12, -1e9, 0), np.where(positions < axes.upper - 1e-12, 1e9, 0)
    inward = nearest(0 * positions, normals[None], 1.0 * edge[None], judge.equal, down, up)[0][0]
    return edge & (normals @ inward > -0.999) & ~judge.whole & ~judge.strict


def search(judge: Judge) -> Array:
    """Raises `NoRoomError`."""
    axes, formulas, rng = judge.axes, judge.formulas, np.random.default_rng(0)
    count = int(np.clip(WORK // formulas.reads.size, 4, DRAWS))
    # Among many rules a local search is slow to give up, so there the program goes first.
    solved = _solved(judge) if (many := len(judge.equal) > MOST_SIFTED) else None
    best = _nearest_from(judge, axes.start[None])
    if best is not None and judge.straight and not axes.whole.any():
        return best
    if best is None and (solved := solved if many else _solved(judge)) is not None:
        best = _nearest_from(judge, solved[None]) if not judge.hold(solved[None])[0] else solved
    for turn in range(SEARCHES if formulas.curved.any() or best is None else 0):
        best = _nearest_from(judge, _draws(judge, count, turn, rng), best)
        if best is not None:
            break
    if best is None:
        raise NoRoomError(np.ones(len(judge.equal), bool), certain=False)
    for width in (0.5, 0.25, 0.1, 0.03):
        way, spread = axes.start - best, width * np.abs(axes.start - best).max()
        around = best + rng.random((count // 4, 1)) * way + spread * rng.standard_normal((count // 4, axes.size))
        best = _nearest_from(judge, np.where(rng.random(around.shape) < 0.8, around, axes.start), best)
        assert best is not None
    return _polished(judge, best)


def _solved(judge: Judge) -> Array | None:
    """A position that keeps the linear rules, if there are some and one is found."""
    if not (linear := ~judge.formulas.curved).any():
        return None
    solved, impossible = program.solve(judge, judge.axes.start, linear, NODES)
    if impossible:
        raise NoRoomError(_conflict(judge, linear), certain=True)
    return solved


def _draws(judge: Judge, count: int, turn: int, rng: np.random.Generator) -> Array:
    """Half over the box, half around the start at every scale; and further out each turn."""
    axes = judge.axes
    scales = 10 ** rng.uniform(-2, 2 + turn, (count, 1)) * 10 ** rng.uniform(-turn / 2, 0, (count, axes.size))
    draws = axes.start + scales * rng.standard_normal((count, axes.size))
    even = np.isfinite(axes.box.upper - axes.box.lower) & (np.arange(count) % 2 == 0)[:, None]
    outside = (draws < axes.lower) | (draws > axes.upper)
    draws = np.where(outside & (rng.random(draws.shape) < 0.8), 2 * axes.clipped(draws) - draws, draws)
    return axes.clipped(np.where(even, rng.uniform(axes.lower, axes.upper, draws.shape), draws))


def _nearest_from(judge: Judge, targets: Array, best: Array | None = None) -> Array | None:
    found, kept = attempt(judge, targets)
    found = found[kept] if best is None else np.r_[best[None], found[kept]]
    if not len(found):
        return None
    distances = np.linalg.norm(found - judge.axes.start, axis=1)
    return found[np.argmax(distances <= distances.min() * (1 + 1e-9))]  # the last digits must not settle a tie


def _polished(judge: Judge, position: Array) -> Array:
    """With the reals where the distance is least, which steps across a curved rule come only close to."""
    axes, real = judge.axes, judge.axes.real
    if not 0 < real.sum() <= LARGEST_POLISHED:
        return position
    from scipy.optimize import Bounds, minimize  # slow to load, and seldom needed

    scale = np.linalg.norm(position - axes.start)

    def placed(moves: Array) -> Array:
        positions = position[None].copy()
        positions[0, real] = axes.start[real] + scale * moves
        return axes.clipped(positions)

    def slopes(moves: Array) -> Array:
        return scale * judge.gradients(placed(moves), axes.units.to_values(placed(moves)))[0][:, real]

    def constraint(kind: str, rules: Mask) -> dict:
        return {
            "type": kind,
            "fun": lambda x: -judge.formulas.measure(axes.units.to_values(placed(x)))[0][0, rules] / lengths[rules],
            "jac": lambda x: -slopes(x)[rules] / lengths[rules, None],
        }

    first, lower, upper = ((each - axes.start)[real] / scale for each in (position, axes.box.lower, axes.box.upper))
    lengths = np.linalg.norm(slopes(first), axis=1)
    kinds = {"eq": judge.equal & (lengths > 0), "ineq": ~judge.equal & (lengths > 0)}
    result = minimize(
        lambda x: (x @ x, 2 * x),
        first,
        jac=True,
        method="SLSQP",
        bounds=Bounds(lower, upper),
        constraints=[constraint(*item) for item in kinds.items() if item[1].any()],
        options={"ftol": 1e-14},
    )
    polished = project(judge, placed(np.nan_to_num(result.x)), position[None])
    return polished[0] if judge.hold(polished)[0] and np.linalg.norm(polished - axes.start) < scale else position


def _conflict(judge: Judge, rules: Mask) -> Mask:
    """Of linear rules that nothing keeps, those without which something might."""
    for rule in np.flatnonzero(rules) if rules.sum() <= MOST_SIFTED else ():
        fewer = rules & (np.arange(len(rules)) != rule)
        if fewer.any() and program.solve(judge, judge.axes.start, fewer, NODES // 50)[1]:
            rules = fewer
    return rules


def tidied(judge: Judge, position: Array) -> Array:
    """Its values, with as few digits as keep the rules and barely move it: 0.5, not 0.49999999999995."""
    units, positions = judge.axes.units, position[None]
    values = units.to_values(positions)[0]
    sizes = np.where(judge.axes.box.log, 0, np.minimum(np.abs(values - units.start), units.stretch(positions)[0]))
    places = -np.floor(np.log10(np.maximum(np.maximum(np.abs(values), sizes), 1e-300))).astype(int)
    for digits in (6, 9, 12):
        short = np.array(
            [round(value, digits + at) for value, at in zip(values.tolist(), places.tolist(), strict=True)]
        )
        short = np.where(judge.axes.real, np.clip(short, units.low, units.high), values) + 0.0
        close = (np.abs(short - values) <= 1e-5 * units.stretch(positions)).all()
        if close and not judge.broken(*judge.formulas.measure(short[None])).any():
            return short
    return values
