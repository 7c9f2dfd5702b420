"""Where the rules hold: `Domain.rules`.

`formulas` computes the rules and `judge` says whether they hold, both on the user's numbers, which `axes` gives.
`repair` finds allowed points nearby, by `reals`, `wholes` and at last `program`; `start` finds the first, and
`walk` spreads them.
"""

import numpy as np

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.projection import FARTHEST
from zonat_server.optimizers.region import repair, start, walk
from zonat_server.optimizers.region.axes import Axes
from zonat_server.optimizers.region.formulas import Formulas
from zonat_server.optimizers.region.judge import Judge
from zonat_server.optimizers.region.reals import project


class Region:
    """Implements `domain.Rules`. Only a region whose start keeps the rules can `repair` and `spread`."""

    @np.errstate(all="ignore")
    def __init__(self, axes: Axes, formulas: Formulas) -> None:
        self.axes, self.formulas = axes, formulas
        self.equal, self.involved = formulas.equal, axes.involved
        self._lenient = self._judge = Judge(axes, formulas, ~formulas.equal & ~formulas.strict)
        if self._lenient.hold(axes.start[None])[0]:
            self._judge = self._judge_at(axes.start)[0]

    @np.errstate(all="ignore")
    def allowed_start(self) -> Array | None:
        """The values nearest the start that keep the rules; None if its own do. Raises `start.NoRoomError`."""
        if not (broken := self.broken(self.axes.units.start)).any():
            return None
        if (hopeless := broken & ~self.formulas.reads.any(1)).any():
            raise start.NoRoomError(hopeless, certain=True)
        nearly = self._lenient.hold(self.axes.start[None])[0]
        return start.tidied(*self._judge_at(self.axes.start if nearly else start.search(self._lenient)))

    def _judge_at(self, position: Array) -> tuple[Judge, Array]:
        """From a position that breaks rules by rounding at most: the strictest judge, and one that it allows."""
        judge = Judge(self.axes, self.formulas, start.flat_rules(self._lenient, position))
        if judge.hold(settled := project(judge, position[None], position[None]))[0]:
            return judge, settled[0]
        broken = judge.broken(*self.formulas.measure(self.axes.units.to_values(position[None])))[0]
        return Judge(self.axes, self.formulas, judge.flat | broken), position

    @np.errstate(all="ignore")
    def broken(self, values: Array) -> Mask:
        """Which rules one row of values breaks."""
        return self._judge.broken(*self.formulas.measure(values[None]))[0]

    @np.errstate(all="ignore")
    def excesses(self, points: Array) -> Array:
        excesses, sizes = self.formulas.measure(self._values(self.axes.positions(points)))
        # Its sign is the judge's verdict, whatever the rounding.
        broken = self._judge.broken(excesses, sizes)
        beyond = np.maximum(excesses, np.finfo(float).tiny)
        return np.where(self.equal, np.where(broken, excesses, 0), np.where(broken, beyond, np.minimum(excesses, 0)))

    @np.errstate(all="ignore")
    def gradients(self, points: Array) -> Array:
        positions = self.axes.positions(points)
        slopes = self._judge.gradients(positions, self._values(positions))
        slopes[:, :, list(self.axes.choices)] = 0
        gradients = np.zeros((len(points), len(self.equal), len(self.involved)))
        gradients[:, :, self.involved] = np.where(np.isfinite(slopes), slopes, 0)
        return gradients

    @np.errstate(all="ignore")
    def hold(self, points: Array) -> Mask:
        return self._judge.hold(self.axes.positions(points))

    @np.errstate(all="ignore")
    def repair(self, points: Array) -> Array:
        return self.axes.points(repair.repair(self._judge, self._targets(points)), points)

    @np.errstate(all="ignore")
    def spread(self, points: Array, rng: np.random.Generator, reach: float) -> Array:
        return self.axes.points(
            walk.walk(self._judge, repair.repair(self._judge, self._targets(points)), rng, reach), points
        )

    def _targets(self, points: Array) -> Array:
        positions = self.axes.positions(points)
        return np.clip(np.where(np.isnan(positions), self.axes.start, positions), -FARTHEST, FARTHEST)

    def _values(self, positions: Array) -> Array:
        """Between whole values and beyond the bounds too, but exact at a point that can be run."""
        units = self.axes.units
        exact, smooth = units.to_values(positions), units.from_counts(units.box.to_values(positions))
        scale = np.abs(exact) + np.abs(units.start) + units.whole * units.spacing
        return np.where(np.abs(exact - smooth) <= 1e-13 * scale, exact, smooth)
