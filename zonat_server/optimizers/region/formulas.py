"""Rules as functions of the values of the coordinates that they name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from zonat_server.arrays import Array, Mask


@dataclass(frozen=True, eq=False)
class Formulas:
    """k rules on m values. An excess is a constant plus a weighted sum of the values and of p other numbers."""

    weights: csr_array  # (k, m + p), each row in the order in which it was written, so that it rounds as it reads
    constants: Array
    equal: Mask
    strict: Mask
    curved: Mask
    reads: Mask  # (k, m)
    others: Callable[[Array], Array]  # (n, p): fixed parameters and products
    bends: Callable[[Array], Array]  # (n, curved rules, m): what the products add to the slopes

    @cached_property
    def direct(self) -> Array:
        """(k, m): all the slopes that a linear rule has."""
        return self.weights.toarray()[:, : self.reads.shape[1]]

    @cached_property
    def _sizes(self) -> csr_array:
        weights = self.weights  # `abs` would sort its rows in place
        return csr_array((np.abs(weights.data), weights.indices, weights.indptr), weights.shape)

    def measure(self, values: Array) -> tuple[Array, Array]:
        """The excesses, infinite where there is none; and the size of their parts, which rounding errors follow."""
        if self.weights.shape[1] > values.shape[1]:
            values = np.hstack([values, self.others(values)])
        excesses = (self.weights @ values.T).T + self.constants
        sizes = (self._sizes @ np.abs(values.T)).T + np.abs(self.constants)
        finite = np.isfinite(sizes)
        return np.where(finite, excesses, np.inf), np.where(finite, sizes, 0)

    def slopes(self, values: Array) -> Array:
        """(n, k, m), and 0 where there is none."""
        slopes = np.broadcast_to(self.direct, (len(values), *self.direct.shape))
        if self.curved.any():
            slopes, bends = slopes.copy(), self.bends(values)
            slopes[:, self.curved] += np.where(np.isfinite(bends), bends, 0)
        return slopes
