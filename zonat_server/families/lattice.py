"""A Gaussian over reals, integers and one-hot choices, sampled one coordinate at a time (Klein's algorithm).

Each coordinate is drawn given those before it *as they were rounded and clipped*. So the fine coordinates, which
come last, make up for the rounding of the coarse ones, and a narrow valley is followed from one integer to the next.
"""

from collections.abc import Callable

import numpy as np

from zonat_server.arrays import Array


def sample(means: Array, root: Array, shocks: Array, nearest: Callable[[int, Array], Array]) -> Array:
    """One point for each row of `means`.

    `root` is the lower Cholesky factor of the covariance, `shocks` are the independent normal deviates, and
    `nearest(column, values)` gives the closest values that the coordinate can take.
    """
    points, realized = np.empty(means.shape[::-1]), np.empty(means.shape[::-1])
    for column, spread in enumerate(np.diag(root)):
        conditional = means[:, column] + root[column, :column] @ realized[:column]
        points[column] = nearest(column, conditional + spread * shocks[:, column])
        realized[column] = (points[column] - conditional) / spread
    return np.ascontiguousarray(points.T)
