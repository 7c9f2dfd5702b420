"""Whether values keep the rules, in floating point."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.region.axes import Axes
from zonat_server.optimizers.region.formulas import Formulas

EQUAL = 5e-13  # of the size of a rule's parts, which is about twice that of one side
ROUNDING = 16 * np.finfo(float).eps


class Judge:
    """An inequality on reals must hold exactly, and an equality to 12 digits.

    Rounding is forgiven where no hair's move could avoid it: in a rule on whole coordinates alone, so that on a grid
    0.1 + 0.2 <= 0.3, and in the `flat` inequalities, which leave no room between them.
    """

    def __init__(self, axes: Axes, formulas: Formulas, flat: Mask) -> None:
        self.axes, self.formulas, self.flat = axes, formulas, flat
        self.equal, self.strict = formulas.equal, formulas.strict
        self.whole = ~formulas.reads[:, axes.real].any(1)
        self.straight = not (formulas.curved.any() or axes.box.log.any())
        self._loose = (self.equal | flat) & ~self.whole
        # A value is its start plus a move, so near 0 it has no more digits than the start.
        self._floor = ROUNDING * np.abs(formulas.direct) @ np.abs(axes.units.start * (axes.real & ~axes.box.log))

    def tolerances(self, sizes: Array) -> Array:
        return np.where(self.whole, np.minimum(ROUNDING * sizes, 0.25), self._loose * (EQUAL * sizes + self._floor))

    def broken(self, excesses: Array, sizes: Array) -> Mask:
        tolerances = self.tolerances(sizes)
        beyond = np.where(self.equal, np.abs(excesses), excesses) > tolerances
        return np.where(self.strict, excesses >= -tolerances, beyond)

    def hold(self, positions: Array) -> Mask:
        return np.logical_not(self.broken(*self.formulas.measure(self.axes.units.to_values(positions))).any(1))

    def gradients(self, positions: Array, values: Array) -> Array:
        return self.formulas.slopes(values) * self.axes.units.stretch(positions)[:, None]

    @cached_property
    def insets(self) -> Array:
        """How far below 0 the greatest allowed excess lies: on integers, a < b is a - b + 1 <= 0."""
        axes, formulas = self.axes, self.formulas
        insets = np.zeros(len(self.equal))
        excesses, sizes = formulas.measure(axes.units.start[None])
        tolerances = 2 * self.tolerances(sizes)[0]
        even = self.whole & ~self.equal & ~formulas.curved & ~formulas.reads[:, list(axes.tables)].any(1)
        for rule in np.flatnonzero(even):
            if unit := _common_unit(np.abs(formulas.direct[rule] * axes.units.spacing)):
                leeway = tolerances[rule] + 1e-9 * unit
                leeway *= -1 if self.strict[rule] else 1
                inset = (leeway - excesses[0, rule]) % unit - leeway
                insets[rule] = inset if inset > 1e-6 * unit else 0
        return insets


def _common_unit(numbers: Array) -> float:
    """The largest number that all are multiples of, or 0 if they are no simple fractions."""
    distinct = np.unique(numbers[numbers > 0]).tolist()
    fractions = [Fraction(number).limit_denominator(10**6) for number in distinct]
    if not all(math.isclose(*pair, rel_tol=1e-15) for pair in zip(distinct, fractions, strict=True)):
        return 0.0
    return math.gcd(*(each.numerator for each in fractions)) / math.lcm(*(each.denominator for each in fractions))
